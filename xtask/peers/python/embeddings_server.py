"""all-MiniLM-L6-v2 behind OpenAI's `POST /v1/embeddings`, on a free loopback port that it prints.

`GET /count` says how many texts it has embedded. With `download`, it only fetches the model.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from onnxruntime import InferenceSession
from tokenizers import Tokenizer, Truncation

FOLDER = Path(__file__).parent / "minilm"
FILES = ("tokenizer.json", "onnx/model.onnx")


def serve() -> None:
    settings = Tokenizer.from_file(str(FOLDER / FILES[0]))
    settings.padding, settings.truncation = None, Truncation(max_length=256)
    tokenizer, model = settings.compile(), InferenceSession(FOLDER / FILES[1])
    count = 0

    def embed(text: str) -> list[float]:
        """The mean of the tokens' vectors, as sentence-transformers takes it."""
        ids = np.array([tokenizer.encode(text).ids])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}
        return model.run(None, inputs)[0][0].mean(axis=0).tolist()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.answer(count)

        def do_POST(self) -> None:
            nonlocal count
            texts = json.loads(self.rfile.read(int(self.headers["content-length"])))["input"]
            if self.path != "/v1/embeddings":
                self.send_error(404)
                return
            count += len(texts)
            data = [{"index": index, "embedding": embed(it)} for index, it in enumerate(texts)]
            self.answer({"object": "list", "data": data})

        def answer(self, value: object) -> None:
            body = json.dumps(value).encode()
            self.send_response_only(200)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    server = HTTPServer(("127.0.0.1", 0), Handler)
    print(f"listening on {server.server_port}", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    if sys.argv[1:] == ["download"]:
        for name in (it for it in FILES if not (FOLDER / it).exists()):
            hf_hub_download("Xenova/all-MiniLM-L6-v2", name, local_dir=FOLDER)
    else:
        serve()
