"""What every validated input shares: strict records, finite numbers and one-line errors."""

from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from gkjax.core.errors import InvalidInput, suggest

MAX_MAGNITUDE = 1e9  # far above any physical value, and safe in float32 arithmetic
WIDE = 1e8  # stands for the open end of a clip


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number, not true or false")
    return value


def _ordered(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError("should be [low, high], with the lower bound first")
    return pair


def _closed(pair: Any) -> Any:
    ends = {"inf": WIDE, "-inf": -WIDE}
    return [ends.get(str(end).strip(), end) for end in pair] if isinstance(pair, list | tuple) else pair


def listed(value: Any) -> Any:
    """A lone value, where a list is expected, is a list of one."""
    return value if isinstance(value, list | tuple) else [value]


_NUMERIC = BeforeValidator(_not_boolean)
Number = Annotated[float, Field(allow_inf_nan=False, gt=-MAX_MAGNITUDE, lt=MAX_MAGNITUDE), _NUMERIC]
Positive = Annotated[float, Field(allow_inf_nan=False, gt=0, lt=MAX_MAGNITUDE), _NUMERIC]
NonNegative = Annotated[float, Field(allow_inf_nan=False, ge=0, lt=MAX_MAGNITUDE), _NUMERIC]
Count = Annotated[int, Field(ge=0), _NUMERIC]
Range = Annotated[tuple[Number, Number], AfterValidator(_ordered)]
Bounds = Annotated[  # a clip in an outside file, where an end may be infinite; None where both are
    Range, BeforeValidator(_closed), AfterValidator(lambda pair: None if pair == (-WIDE, WIDE) else pair)
]
Vector = tuple[Number, Number, Number]


class Record(BaseModel):
    """An immutable value that rejects unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


R = TypeVar("R", bound=BaseModel)


def explain(error: ValidationError, known: list[str] | None = None) -> str:
    """The first complaint of a validation, as `field: what to change`."""
    unknown = ("extra_forbidden", "unexpected_keyword_argument")
    first = min(error.errors(), key=lambda e: e["type"] not in unknown)  # a misspelling explains a gap
    parts = [part for part in first["loc"] if isinstance(part, int) or not part.endswith("]")]
    parts = parts[:-1] if parts and parts[-1] in ("float", "constrained-float") else parts  # a union's branch
    parts = [*parts, first["loc"][-1]] if first["type"] in unknown and first["loc"][-1] not in parts[-1:] else parts
    field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts).lstrip(".")
    if first["type"] in unknown:
        return f"{field}: unknown key; " + (suggest(str(parts[-1]), known) if known else "remove it")
    if first["type"].startswith("missing"):
        return f"{field}: missing; add it"
    text = first["msg"].removeprefix("Value error, ").removeprefix("Input ")
    text = "should be a mapping" if first["type"] == "model_type" else text
    if not isinstance(first["input"], dict | list | tuple):
        text += f", not {first['input']!r:.60}"
    return f"{field}: {text}" if field else text


def _keys(model: type[BaseModel]) -> list[str]:
    schema = model.model_json_schema()
    return sorted({key for part in (schema, *schema.get("$defs", {}).values()) for key in part.get("properties", ())})


def validate(model: type[R], data: Any, origin: object, joint: str = ": ") -> R:
    """`data` as a `model`, or a refusal that starts with `origin`, the file that it came from.

    Where `origin` ends in the path to `data`, a `joint` of "." continues that path.
    """
    try:
        return model.model_validate(data)
    except ValidationError as error:
        joint = joint if all(each["loc"] for each in error.errors()) else ": "
        raise InvalidInput(f"{origin}{joint}{explain(error, _keys(model))}") from None
