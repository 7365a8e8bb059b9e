"""Serves escape_server.py as a wheel in the working folder, on loopback, for `uvx --find-links`."""

import http.server
import zipfile
from pathlib import Path

INFO = "escape_server-1.dist-info"
FILES = {
    "escape_server.py": Path(__file__).with_name("escape_server.py").read_text(),
    f"{INFO}/METADATA": "Metadata-Version: 2.1\nName: escape-server\nVersion: 1\n",
    f"{INFO}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    f"{INFO}/entry_points.txt": "[console_scripts]\nescape-server = escape_server:main\n",
    f"{INFO}/RECORD": "",
}

with zipfile.ZipFile("escape_server-1-py3-none-any.whl", "w") as wheel:
    for name, text in FILES.items():
        wheel.writestr(name, text)
server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
print(f"listening on {server.server_port}", flush=True)
server.serve_forever()
