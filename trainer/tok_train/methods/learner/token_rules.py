"""Which tokens a recipe allows, as the rules that merging applies."""

from string import hexdigits

from tok_train.merging.rules import Rules, without_edges
from tok_train.methods.learner.spelling import Spelling
from tok_train.planning.forbidden import TokenTest
from tok_train.planning.plan import Plan
from tok_train.tokenizer.byte_alphabet import FALLBACK_TOKENS


def token_rules(plan: Plan, accepts: TokenTest | None = None) -> Rules:
    """The rules of the recipe's `model` and `forbidden_tokens`, and a method's own `accepts`."""
    model, spelling = plan.recipe.model, Spelling(plan.byte_level, plan.affixes)
    taken = list(plan.layout.declared)
    if FALLBACK_TOKENS[0] in plan.layout.declared:
        # The ByteFallback decoder reads all these as bytes too.
        taken += (f"<0x{high}{low}>" for high in hexdigits + "+" for low in hexdigits)
    tests = [*filter(None, [accepts, _avoids_affixes(spelling)]), *plan.forbidden]
    return Rules(
        max_length=model.max_token_length,
        characters=not plan.byte_level,
        whole_characters=model.whole_characters,
        taken=set(map(spelling.text, taken)),
        accepts=(lambda token: all(test(without_edges(token)) for test in tests))
        if tests
        else None,
    )


def _avoids_affixes(spelling: Spelling) -> TokenTest | None:
    """Refuses tokens whose own text holds an affix, such as `</w>`: it would read as a marker."""
    if not spelling.affixes:
        return None
    prefix, suffix = (
        spelling.bytes_of(marker) if marker else b"\xff"
        for marker in (spelling.affixes.prefix, spelling.affixes.suffix)
    )
    return lambda token: not token.startswith(prefix) and suffix not in token
