"""The base class of a recipe's sections, and the value types that they share."""

from functools import partial
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from tok_train.runtime.sizes import parse_size
from tok_train.tokenizer.finished import MOST_IDS


def listed(value: Any) -> Any:
    """Lets one item stand for a list of one, and nothing for an empty list."""
    return [value] if isinstance(value, str | dict) else [] if value is None else value


def nested(key: str, value: Any) -> Any:
    return {key: value} if isinstance(value, str) else value


def under(key: str) -> BeforeValidator:
    """Lets a bare string stand for a mapping with that one key."""
    return BeforeValidator(partial(nested, key))


Text = Annotated[str, Field(min_length=1)]
Count = Annotated[int, Field(ge=1, lt=2**62)]
Id = Annotated[int, Field(ge=0, lt=MOST_IDS)]
Fraction = Annotated[float, Field(gt=0, le=1)]
Size = Annotated[int, Field(ge=1), BeforeValidator(parse_size)]
Texts = Annotated[list[Text], BeforeValidator(listed)]


class Section(BaseModel):
    """The docstring under each key is its description in `tok-train schema`."""

    model_config = ConfigDict(
        extra="forbid", strict=True, frozen=True, allow_inf_nan=False, defer_build=True
    )
