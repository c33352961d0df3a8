"""Checks chat templates against a vocabulary, by parsing and rendering them."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain

from jinja2 import TemplateError, TemplateSyntaxError, nodes
from jinja2.exceptions import SecurityError

from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.json_files import Json
from tok_train.runtime.text import quoted, some_of
from tok_train.tokenizer.chat import built_in_form, templates_in
from tok_train.tokenizer.chat_sandbox import Sandbox, renderer
from tok_train.tokenizer.config import ROLES, role_keys, roles_of
from tok_train.tokenizer.finished import FinishedTokenizer

# Shapes that are control tokens wherever they occur. Tags such as <tools> are often meant as text.
_MARKER = re.compile(
    r"<[|｜][^\s<>|｜]+[|｜]>|</?(?:s|bos|eos|think)>|<(?:start|end)_of_\w+>|\[/?INST\]"
)
_TAG = re.compile(r"</?[A-Za-z_][\w-]*>|\[/?[A-Z][A-Z_]+\]")
_TURNS = [{"role": role, "content": "x"} for role in ("system", "user", "assistant", "user")]
# Texts that no template has, by which a reply and the message after it are found again.
_REPLY, _NEXT = "qzreplyzq", "qznextzq"
_CALL: Json = {
    "role": "assistant",
    "content": "",
    "tool_calls": [{"type": "function", "function": {"name": _REPLY, "arguments": {}}}],
}


def check_template(template: str, config: Json, tokens: Collection[str]) -> str | None:
    """Refuse a template that does not parse, or that needs a token that is not in `tokens`.

    Returns a warning if it writes tags, such as <tools>, that are not tokens.
    """
    tree = _parsed(template)
    if unset := sorted(_printed_roles(tree) - roles_of(config).keys()):
        raise TokTrainError(
            f"the chat template uses {unset[0]}_token, but no token has that role. "
            f"Set roles.{unset[0]}."
        )
    text = "\n".join(_written(template, config))
    if missing := _unknown(_MARKER, text, tokens):
        raise TokTrainError(
            f"the chat template uses {some_of(missing)}, which the vocabulary lacks and would cut "
            "up like ordinary text. Add each to special_tokens, or rename a reserved slot."
        )
    if tags := _unknown(_TAG, text, tokens):
        return f"the chat template writes {some_of(tags)} as ordinary text, not as tokens."
    return None


def template_texts(config: Json) -> Iterator[str]:
    """The text that a config's templates write themselves, such as the names of the speakers."""
    for template in templates_in(config).values():
        # A template that cannot be rendered writes nothing, and `verify` reports it.
        with suppress(TokTrainError):
            yield from _written(template, config)


def bos_mismatch(config: Json) -> str | None:
    """A warning, if only one of a chat and a plain text starts with the bos token."""
    bos, template = roles_of(config).get("bos"), templates_in(config).get("default")
    if not bos or not template or not (chats := _sample_chats(template, config)):
        return None
    # Only a class that adds BOS itself leaves the key out.
    in_texts, in_chats = config.get("add_bos_token", True), chats[0].startswith(bos)
    starts_every_turn = in_chats and chats[0].count(bos) > 1  # As in SmolLM2: no mismatch.
    if in_texts == in_chats or starts_every_turn:
        return None
    if in_chats:
        return (
            f"each chat starts with {quoted(bos)}, but other text does not. Add it to the "
            "pre-training text, as `add_bos: true` does, or take it out of the chat template."
        )
    name = (built_in_form(template) or {}).get("name")
    fix = f"Use the template {{name: {name}, bos: true}}" if name else "Start it with bos_token"
    return f"each text starts with {quoted(bos)}, but the chat template leaves it out. {fix}."


def turn_ends(config: Json, tokenizer: FinishedTokenizer) -> list[str] | None:
    """The added tokens with which the default template ends a reply, or a call of a tool.

    They are found by rendering short chats, and looking at the tokens that follow the reply.
    None for a template that renders no such chat, as one for messages of another kind.
    """
    answer, question = {"role": "assistant", "content": _REPLY}, _TURNS[-1] | {"content": _NEXT}
    tokens_after = partial(_tokens_after_reply, config, tokenizer)
    # After a reply that ends the chat, and after one that a question follows.
    last, earlier = tokens_after(answer), tokens_after(answer, question)
    if last is None or earlier is None:
        return None if last is earlier else (last or earlier or [])[:1]
    # A model learns to write the last reply, so its end counts. But an eos there may only close
    # the whole chat, and then the end of an earlier reply counts too.
    has_own_end = last and last[0] != roles_of(config).get("eos")
    ends = last[:1] if has_own_end else [*earlier[:1], *last[:1]]
    # A tool call has tokens inside, so its last special token ends it. If the template writes no
    # token after a reply, the call ends where the tool's answer starts. If it writes several after
    # every chat, the call's end cannot be told from those.
    if len(last) <= 1:
        call = tokens_after(_CALL) if last else tokens_after(_CALL, question | {"role": "tool"})
        ends += [token for token in call or () if token in tokenizer.specials][-1:]
    # A token between the reasoning and the answer must not stop the model.
    inside = tokens_after(answer | {"thinking": _REPLY, "content": _NEXT}) or ()
    return [end for end in dict.fromkeys(ends) if end not in inside] or ends[:1]


def _tokens_after_reply(
    config: Json, tokenizer: FinishedTokenizer, *turns: Json
) -> list[str] | None:
    """The added tokens between _REPLY and _NEXT, without ordinary closing tags like </answer>."""
    messages, added = [*_TURNS[:2], *turns], tokenizer.added
    in_parts = [one | {"content": [{"type": "text", "text": one["content"]}]} for one in messages]
    with suppress(TokTrainError, KeyError, TemplateError):  # `check_template` reports a faulty one.
        template = templates_in(config)["default"]
        chats = (_sample_chats(template, config, one, False) for one in (messages, in_parts))
        for chat in (chat for chat in chain.from_iterable(chats) if _REPLY in chat):
            after = chat.rpartition(_REPLY)[2].partition(_NEXT)[0]
            found = sorted((token for token in added if token in after), key=len, reverse=True)
            ends = [t for t in found if t in tokenizer.specials or not t.startswith("</")] or found
            return re.findall("|".join(map(re.escape, ends)), after) if ends else []
    return None


def renamed_template(template: str, rename: Callable[[str], str], config: Json) -> str:
    """The template with `rename` applied. Raises if that changes more than the names printed."""
    result = rename(template)
    expected = _parsed(template)
    for data in expected.find_all(nodes.TemplateData):
        data.data = rename(data.data)
    for constant in expected.find_all(nodes.Const):
        if isinstance(constant.value, str):
            constant.value = rename(constant.value)
    new_roles = role_keys({role: rename(token) for role, token in roles_of(config).items()})
    chats = [rename(chat) for chat in _sample_chats(template, config)]
    with suppress(TokTrainError):
        if _parsed(result) == expected and _sample_chats(result, new_roles) == chats:
            return result
    raise TokTrainError(
        "the chat template cannot be renamed safely: it builds an old name from parts, or a name "
        "is also Jinja syntax there. Write the old names whole in it, or choose other new ones."
    )


def _unknown(shape: re.Pattern[str], text: str, tokens: Collection[str]) -> list[str]:
    """The matches of `shape` in `text` that are not among `tokens`."""
    for token in sorted((token for token in tokens if shape.search(token)), key=len, reverse=True):
        text = text.replace(token, "\n")
    return list(dict.fromkeys(shape.findall(text)))


def _written(template: str, config: Json) -> list[str]:
    # Rendering finds the text that is put together, as in '<|' + role + '|>'.
    return [*_literals(_parsed(template)), *_sample_chats(template, config)]


def _parsed(template: str) -> nodes.Template:
    try:
        renderer(template)  # Finds unknown filters, which parsing does not.
        return Sandbox().parse(template)
    except TemplateSyntaxError as error:
        raise TokTrainError(
            f"the chat template is not valid Jinja, at its line {error.lineno}: {error.message}"
        ) from None


def _literals(tree: nodes.Template) -> Iterator[str]:
    yield from (node.data for node in tree.find_all(nodes.TemplateData))
    yield from (node.value for node in tree.find_all(nodes.Const) if isinstance(node.value, str))


def _printed_roles(tree: nodes.Template) -> set[str]:
    """The roles whose variables a template uses without setting them or testing for them."""
    names = list(tree.find_all(nodes.Name))
    asked: list[nodes.Node | None] = [node.node for node in tree.find_all(nodes.Test)]
    asked += [node.test for node in tree.find_all(nodes.If)]
    asked += [node.test for node in tree.find_all(nodes.CondExpr)]
    asked += [node.node for node in tree.find_all(nodes.Filter) if node.name == "default"]
    safe = {node.name for node in asked if isinstance(node, nodes.Name)}
    safe |= {node.name for node in names if node.ctx != "load"}
    used = {node.name for node in names} - safe
    return {role for role in ROLES if f"{role}_token" in used}


def _sample_chats(
    template: str, config: Json, turns: list[Json] = _TURNS, prompts: bool = True
) -> list[str]:
    render = renderer(template)
    variables = role_keys(roles_of(config)) | {"add_generation_prompt": prompts}
    chats = []
    # A template may refuse a system turn, or want another kind of message altogether.
    for messages in (turns, turns[1:]):
        try:
            chats.append(render(**variables, messages=messages))
        except (SecurityError, MemoryError) as error:
            raise TokTrainError(
                f"the chat template does what the sandbox forbids: {quoted(str(error), 200)}."
            ) from None
        except Exception:
            continue
    return chats
