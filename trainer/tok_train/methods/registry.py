"""Which methods a recipe trains with, in the order in which they run.

Each is imported only if it is used, which saves 20 ms of a plain run's start.
"""

from tok_train.methods.method import Method
from tok_train.recipe.origin import Origin
from tok_train.recipe.schema import Recipe
from tok_train.runtime.errors import KeyProblem


def methods_for(recipe: Recipe, origin: Origin) -> list[Method]:
    """The first method learns the first merges, and each later one continues from there."""
    if recipe.parity and recipe.base:
        raise KeyProblem(("parity",), "this cannot be combined with `base`. Remove one of them.")
    methods = [Method()]
    if recipe.parity:
        from tok_train.methods.parity import Parity

        methods = [Parity(recipe.parity, origin)]
    elif recipe.base:
        from tok_train.methods.continued.method import Continued

        methods = [Continued(recipe, recipe.base, origin)]
    if recipe.superwords:
        from tok_train.methods.superwords import Superwords

        methods.append(Superwords(recipe.superwords, recipe.digits))
    if recipe.required_tokens:
        from tok_train.methods.required_tokens import Required

        methods.append(Required(recipe, origin))
    return methods
