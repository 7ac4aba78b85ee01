"""What every validated input shares: strict records, finite numbers, and pydantic's errors as one line."""

from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from gkjax.core.errors import InvalidInput, suggest

MAX_MAGNITUDE = 1e9  # far above any physical value, and safe in float32 arithmetic
WIDE = 1e8  # stands for the open end of a clip

_UNKNOWN_KEY_ERRORS = ("extra_forbidden", "unexpected_keyword_argument")

ModelT = TypeVar("ModelT", bound=BaseModel)


def listed(value: Any) -> Any:
    """Return a list or a tuple as it is, and any other value as a list of one."""
    return value if isinstance(value, list | tuple) else [value]


def _refuse_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number, not true or false")
    return value


def _check_ordered(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError("should be [low, high], with the lower bound first")
    return pair


def _replace_infinities(pair: Any) -> Any:
    if not isinstance(pair, list | tuple):
        return pair
    finite = {"inf": WIDE, "-inf": -WIDE}
    return [finite.get(str(end).strip(), end) for end in pair]


def _none_if_open(pair: tuple[float, float]) -> tuple[float, float] | None:
    return None if pair == (-WIDE, WIDE) else pair


_NUMERIC = BeforeValidator(_refuse_boolean)
Number = Annotated[float, Field(allow_inf_nan=False, gt=-MAX_MAGNITUDE, lt=MAX_MAGNITUDE), _NUMERIC]
Positive = Annotated[float, Field(allow_inf_nan=False, gt=0, lt=MAX_MAGNITUDE), _NUMERIC]
NonNegative = Annotated[float, Field(allow_inf_nan=False, ge=0, lt=MAX_MAGNITUDE), _NUMERIC]
Count = Annotated[int, Field(ge=0), _NUMERIC]
Range = Annotated[tuple[Number, Number], AfterValidator(_check_ordered)]
# A clip in another project's file. Either end may be infinite, and it reads as None where both are.
Bounds = Annotated[Range, BeforeValidator(_replace_infinities), AfterValidator(_none_if_open)]
Vector = tuple[Number, Number, Number]


class Record(BaseModel):
    """The base of validated inputs. A record cannot be changed, and refuses keys that it does not know."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


def _location(complaint: Any) -> list[Any]:
    """Return the keys and indices that lead to a complaint, without pydantic's names for the branches of a union."""
    parts = [part for part in complaint["loc"] if isinstance(part, int) or not part.endswith("]")]
    if parts and parts[-1] in ("float", "constrained-float"):
        parts.pop()
    if complaint["type"] in _UNKNOWN_KEY_ERRORS:
        key = complaint["loc"][-1]
        if parts[-1:] != [key]:  # the user's own key only looked like the name of a branch
            parts.append(key)
    return parts


def explain(error: ValidationError, known: list[str] | None = None) -> str:
    """Word the first complaint of a validation as `field: what to change`.

    An unknown key comes before any other complaint, since a misspelt key also shows up as a missing one.

    Args:
        error: What pydantic raised.
        known: The valid keys, from which one is suggested for an unknown key.
    """
    complaint = min(error.errors(), key=lambda each: each["type"] not in _UNKNOWN_KEY_ERRORS)
    parts = _location(complaint)
    field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts).lstrip(".")
    if complaint["type"] in _UNKNOWN_KEY_ERRORS:
        fix = suggest(str(parts[-1]), known) if known else "remove it"
        return f"{field}: unknown key; {fix}"
    if complaint["type"].startswith("missing"):
        return f"{field}: missing; add it"

    text = complaint["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if complaint["type"] == "model_type":
        text = "should be a mapping"
    if not isinstance(complaint["input"], dict | list | tuple):
        text += f", not {complaint['input']!r:.60}"
    return f"{field}: {text}" if field else text


def _all_keys(model: type[BaseModel]) -> list[str]:
    """Return the keys of a model and of every model nested in it."""
    schema = model.model_json_schema()
    keys: set[str] = set()
    for part in (schema, *schema.get("$defs", {}).values()):
        keys.update(part.get("properties", ()))
    return sorted(keys)


def validate(model: type[ModelT], data: Any, origin: object, separator: str = ": ") -> ModelT:
    """Return `data` as an instance of `model`, or refuse it in one line.

    Args:
        model: The record that the data should fit.
        data: Plain data, as read from a file.
        origin: What a refusal starts with: the file, and perhaps the keys that lead to `data` in it.
        separator: What stands between `origin` and the field. Give "." where `origin` ends in such keys.
    """
    try:
        return model.model_validate(data)
    except ValidationError as error:
        if not all(complaint["loc"] for complaint in error.errors()):  # it is about the data as a whole
            separator = ": "
        raise InvalidInput(f"{origin}{separator}{explain(error, _all_keys(model))}") from None
