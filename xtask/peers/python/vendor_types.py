"""Checks JSON against the model vendors' own SDK types, with no network and no keys.

Takes a file that holds a list of `{"vendor", "kind", "value"}`, where `kind` is `definition`,
`deferred` or `message`. Prints a list with null for each one that is accepted, and otherwise the
reason.
"""

import functools
import json
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from anthropic.types import (
    MessageParam,
    ToolParam,
    ToolResultBlockParam,
    ToolSearchToolBm25_20251119Param,
)
from botocore.exceptions import ParamValidationError
from botocore.loaders import Loader
from botocore.model import ServiceModel, Shape
from botocore.validate import validate_parameters
from google.genai.types import Content, FunctionDeclaration
from openai.types.chat import ChatCompletionFunctionToolParam, ChatCompletionToolMessageParam
from openai.types.responses import FunctionToolParam, ToolSearchToolParam
from openai.types.responses.response_input_item_param import FunctionCallOutput
from pydantic import BaseModel, TypeAdapter

Check = Callable[[dict], None]


def drain(value: object) -> None:
    """Pydantic checks an `Iterable` only as it is read."""
    if isinstance(value, dict):
        value = value.values()
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        for item in value:
            drain(item)


def typed_dict(kind: type) -> Check:
    adapter = TypeAdapter(kind)
    return lambda value: drain(adapter.validate_python(value, strict=True, extra="forbid"))


def anthropic_message() -> Check:
    message, result = typed_dict(MessageParam), typed_dict(ToolResultBlockParam)

    def check(value: dict) -> None:
        # The blocks go one by one, since a message takes many kinds and ours has only results.
        message({**value, "content": []})
        for block in value["content"]:
            result(block)

    return check


def model(kind: type[BaseModel]) -> Check:
    def check(value: dict) -> None:
        kind.model_validate_json(json.dumps(value))

    return check


@functools.cache
def bedrock_service() -> ServiceModel:
    return ServiceModel(Loader().load_service_model("bedrock-runtime", "service-2"))


def bedrock(name: str) -> Check:
    def check(value: dict) -> None:
        shape = bedrock_service().shape_for(name)
        validate_parameters(value, shape)
        check_strings(value, shape)

    return check


def check_strings(value: object, shape: Shape) -> None:
    """Applies the enums, patterns and upper bounds that botocore leaves to the service."""
    if isinstance(value, dict) and not shape.metadata.get("document"):
        for key, member in value.items():
            check_strings(member, shape.members[key])
    elif shape.type_name == "list":
        for item in value:
            check_strings(item, shape.member)
    elif shape.type_name == "string":
        rules = shape.metadata
        if (
            value not in rules.get("enum", [value])
            or len(value) > rules.get("max", len(value))
            or not re.fullmatch(rules.get("pattern", "(?s).*"), value)
        ):
            raise ValueError(f"{value!r} is not a {shape.name}")


CHECKS: dict[tuple[str, str], Check] = {
    ("openai", "definition"): typed_dict(ChatCompletionFunctionToolParam),
    ("openai", "message"): typed_dict(ChatCompletionToolMessageParam),
    ("openai-responses", "definition"): typed_dict(FunctionToolParam),
    ("openai-responses", "deferred"): typed_dict(FunctionToolParam | ToolSearchToolParam),
    ("openai-responses", "message"): typed_dict(FunctionCallOutput),
    ("anthropic", "definition"): typed_dict(ToolParam),
    ("anthropic", "deferred"): typed_dict(ToolParam | ToolSearchToolBm25_20251119Param),
    ("anthropic", "message"): anthropic_message(),
    ("bedrock", "definition"): bedrock("Tool"),
    ("bedrock", "message"): bedrock("Message"),
    ("gemini", "definition"): model(FunctionDeclaration),
    ("gemini", "message"): model(Content),
}


def verdict(case: dict) -> str | None:
    check = CHECKS[case["vendor"], case["kind"]]
    try:
        check(case["value"])
    except (ValueError, ParamValidationError) as error:
        return str(error)
    return None


if __name__ == "__main__":
    cases = json.loads(Path(sys.argv[1]).read_bytes())
    json.dump([verdict(case) for case in cases], sys.stdout)
