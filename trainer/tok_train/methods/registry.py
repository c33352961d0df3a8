"""Which methods a recipe trains with. A new method is added to one of the two lists."""

from tok_train.methods.continued.method import Continued
from tok_train.methods.method import Method
from tok_train.methods.parity import Parity
from tok_train.methods.plain import Plain
from tok_train.methods.required_tokens import Required
from tok_train.methods.superwords import Superwords
from tok_train.recipe.origin import Origin
from tok_train.recipe.schema import Recipe

# The first of these that the recipe asks for counts the corpus and learns the first merges.
_FIRST: list[type[Method]] = [Parity, Continued, Plain]
# Each of these that it asks for follows, in this order.
_LATER: list[type[Method]] = [Superwords, Required]


def methods_for(recipe: Recipe, origin: Origin) -> list[Method]:
    first = next(filter(None, (kind.for_recipe(recipe, origin) for kind in _FIRST)))
    return [first, *filter(None, (kind.for_recipe(recipe, origin) for kind in _LATER))]
