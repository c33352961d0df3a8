"""The gate that every tokenizer passes before it is written or returned."""

from collections.abc import Collection

from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.redaction import redacted
from tok_train.runtime.reporting import Reporter
from tok_train.tokenizer.file_names import MANIFEST, TOKENIZER
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.verification.checks import find_faults
from tok_train.verification.files import check_files, check_hashes
from tok_train.verification.findings import OF_EARLIER_RELEASES, Findings
from tok_train.verification.ids import check_ids


class Refusal(TokTrainError):
    """The result would be wrong. `reasons` has a sentence for each fault."""

    def __init__(self, reasons: list[str], advice: str = "") -> None:
        heading = "nothing was written, as the result would be wrong:"
        super().__init__(
            "\n".join(filter(None, [heading, *(f"  {one}" for one in reasons), advice]))
        )
        self.reasons, self.advice = reasons, advice

    def advise(self, sentence: str) -> None:
        self.args = (f"{self}\n{redacted(sentence)}",)


def gate(
    folder: TokenizerFolder,
    reporter: Reporter,
    allowed: Collection[str] = (),
    source: TokenizerFolder | None = None,
    *,
    override: str = "",
    findings: Findings | None = None,
) -> TokenizerFolder:
    """`folder`, if it has no fault but those that are `allowed` or that its `source` has too.

    Those become warnings, and the manifest records the source's, so that `verify` passes.
    Mere warnings that the source has too are not repeated.

    Args:
        folder: What is about to be written.
        reporter: Gets the warnings.
        allowed: Entries of a recipe's `allow`.
        source: The tokenizer that `folder` was made from, if any.
        override: How the user can accept a fault, with {} for the entries of `allow`.
        findings: The folder's faults, if the caller has looked for them.
    """
    found = findings or find_faults(folder)
    accepted = found.excuse(lambda fault: fault.allowance in allowed)
    before = Findings()
    if source and (found.errors or found.warnings):
        before = find_faults(source, tries_transformers="transformers" in found.checked)
    sizes = {fault.key: fault.size for fault in before.faults}
    inherited = found.excuse(lambda fault: fault.size <= sizes.get(fault.key, 0))
    if found.errors:
        wanted = dict.fromkeys(fault.allowance or OF_EARLIER_RELEASES for fault in found.faults)
        advice = override.format(", ".join(wanted)) if OF_EARLIER_RELEASES not in wanted else ""
        raise Refusal(found.errors, advice)
    for fault in accepted:
        reporter.warn_once(fault.key, fault.message)
    for fault in inherited:
        reporter.warn_once(fault.key, f"as in the input, {fault.message}")
    for message in found.warnings:
        if _subject(message) not in map(_subject, before.warnings):
            reporter.warn_once(_subject(message), message)
    if inherited and not folder.has(MANIFEST):
        origin = {"name": folder.title, "allow": []}
        folder = folder.with_manifest(origin, folder.reserved, [TOKENIZER], has_card=False)
    if not (manifest := folder.manifest):
        return folder
    keys = [one.key for one in inherited if not manifest.excuses(one.key, one.allowance)]
    return folder.with_manifest_keys(inherited=manifest.inherited + keys) if keys else folder


def _subject(warning: str) -> str:
    """A warning without its examples, which follow the colon."""
    return warning.partition(": ")[0]


def require_sound_ids(folder: TokenizerFolder) -> None:
    """Refuse to start from a tokenizer that is not BPE, or has gaps or doubles among its ids."""
    findings = Findings()
    check_ids(folder.require_bpe(), findings)
    findings.raise_errors(f"{folder.name} must be fixed first")


def require_consistent(folder: TokenizerFolder) -> None:
    """Also refuse one whose files disagree: nothing tells which of them is right."""
    require_sound_ids(folder)
    findings = Findings()
    check_files(folder, findings)
    findings.raise_errors(f"{folder.name} must be fixed first")
    check_hashes(folder, findings)
    findings.raise_errors(
        f"{folder.name} has changed since tok-train wrote it, and a new manifest would hide that. "
        "Restore it; or if you meant the change, move its manifest.json away"
    )
