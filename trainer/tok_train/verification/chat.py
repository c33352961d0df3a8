"""Checks that the chat templates can be rendered, and that generation stops after a reply."""

from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.text import quoted
from tok_train.tokenizer.chat import templates_in
from tok_train.tokenizer.file_names import CONFIG, GENERATION_CONFIG
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.verification.findings import OF_EARLIER_RELEASES, Findings

_KEY = ("output", "chat_template")


def check_templates(folder: TokenizerFolder, findings: Findings) -> None:
    templates, tokens = templates_in(folder.config), folder.tokenizer.added
    if not templates:
        return
    from tok_train.tokenizer import chat_checks  # Jinja is slow to import.

    findings.checked.append("chat template")
    inline = templates_in(folder.json(CONFIG))
    for name, template in templates.items():
        label = "" if name == "default" else f"{name}: "
        if inline.get(name, template).strip() != template.strip():
            findings.warnings.append(
                f"{label}the chat template in {CONFIG} is not that of the .jinja file, "
                "which transformers prefers."
            )
        try:
            if warning := chat_checks.check_template(template, folder.config, tokens):
                findings.warnings.append(f"{label}{warning}")
        except TokTrainError as error:
            findings.fail(f"{label}{error}", at=_KEY)
            return
    if warning := chat_checks.bos_mismatch(folder.config):
        findings.warnings.append(warning)
    ends = chat_checks.turn_ends(folder.config, folder.tokenizer)
    if ends == []:
        message = (
            "the chat template ends a reply with no special token, so a model would never "
            "stop. Write {{ eos_token }} after each reply."
        )
        findings.fail(message, "no end of turn", OF_EARLIER_RELEASES, at=_KEY)
    for end in ends or ():
        if (id_ := folder.tokenizer.ids[end]) not in folder.stop_ids:
            message = (
                f"the chat template ends a reply with {quoted(end)}, at which generation does not "
                f"stop. Add {id_} to eos_token_id in {GENERATION_CONFIG}."
            )
            findings.fail(message, "no stop token", OF_EARLIER_RELEASES, at=_KEY)
