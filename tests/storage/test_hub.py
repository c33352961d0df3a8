"""Fetching tokenizers from a mock of the Hub."""

import json
import logging
from contextlib import suppress

import huggingface_hub
import pytest
from huggingface_hub import constants

from helpers import servers
from helpers.servers import drop, shorten, silence, status
from helpers.toy_tokenizers import byte_level, contents, write_folder
from tok_train.runtime import retries
from tok_train.runtime.errors import OutageError, TokTrainError
from tok_train.storage.reading import download_tokenizer

FILES = {
    "tokenizer.json": b"{}",
    "tokenizer_config.json": b'{"eos_token": "</s>"}',
    "tokenizer.model": b"pieces",
    "chat_template.json": b"{}",
    "additional_chat_templates/tools.jinja": b"{{ tools }}",
    "manifest.json": json.dumps({"files": {"tokenizer.tiktoken": "", "../outside": ""}}).encode(),
    "tokenizer.tiktoken": b"ranks",
}
WEIGHTS = {"model-1.safetensors": b"weights"}


@pytest.fixture
def hub(tmp_path):
    with servers.serving_hub(tmp_path / "cache") as hub:
        hub.publish("org/model", FILES | WEIGHTS)
        yield hub


def fetched(*arguments, **options):
    folder = download_tokenizer("org/model", *arguments, **options).parent
    return {path.as_posix(): content for path, content in contents(folder).items()}


def test_all_tokenizer_files_and_no_others_are_fetched(hub):
    assert fetched() == FILES
    assert fetched(extra_files=["*.safetensors"]) == FILES | WEIGHTS


def test_the_first_main_file_that_exists_is_returned(hub):
    hub.publish("org/model", {"vocab.json": b"{}", "merges.txt": b"", "manifest.json": b"[]"})
    assert download_tokenizer("org/model", ["tokenizer.json", "vocab.json"]).name == "vocab.json"
    with pytest.raises(TokTrainError, match=r"has no tokenizer\.json"):
        fetched()


def test_a_mirror_without_listings_is_refused(hub):
    """Nothing would show that `additional_chat_templates/` is missing."""
    hub.fail(status(404), 99, path="/api/")
    with pytest.raises(TokTrainError, match=r"(?s)answered 404.*give the folder"):
        fetched()


def test_all_files_come_from_one_commit(hub):
    newer = FILES | {"tokenizer.json": b"newer", "tokenizer.model": b"newer"}
    hub.fail(lambda answer: hub.publish("org/model", newer) and None, method="HEAD")
    assert fetched() == FILES
    assert fetched() == newer


@pytest.mark.parametrize("method", ["HEAD", "GET"])
@pytest.mark.parametrize("fault", [status(429), status(500), status(503), drop, shorten])
def test_passing_faults_are_retried(hub, fault, method):
    hub.fail(fault, 2, method, "tokenizer_config")
    hub.fail(status(503), path="/api/")
    assert fetched() == FILES


@pytest.mark.parametrize("name", ["tokenizer_config", "tools.jinja", "tokenizer.tiktoken"])
def test_an_outage_after_the_first_file_is_an_error_until_it_ends(hub, name, monkeypatch):
    hub.fail(status(503), 999, ".*", name)
    with pytest.raises(OutageError, match="503"):
        fetched()
    # The half-filled cache must not pass for the model.
    hub.fail(status(503), 999, ".*")
    with pytest.raises(OutageError, match="503"):
        fetched()
    with monkeypatch.context() as patch:
        patch.setattr(constants, "HF_HUB_OFFLINE", True)
        with pytest.raises(OutageError, match="Unset HF_HUB_OFFLINE"):
            fetched()
    hub.recover()
    assert fetched() == FILES


def test_a_complete_cache_works_in_an_outage_and_offline(hub, monkeypatch):
    fetched()
    hub.fail(status(503), 999, ".*")
    assert fetched() == FILES
    assert not hub.waits
    hub.requests.clear()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert fetched() == FILES
    assert not hub.requests


def test_an_outage_between_two_listings_does_not_pass_for_a_download(hub):
    """Some versions of `snapshot_download` then return the cached folder, whatever it holds."""
    huggingface_hub.hf_hub_download("org/model", "tokenizer.json")
    hub.fail(status(503), 999, path="/api/", after=1)
    with pytest.raises(OutageError):
        fetched()


def test_a_silent_listing_times_out_and_is_retried(hub, monkeypatch):
    monkeypatch.setattr(retries, "STALL_SECONDS", 0.5)
    hub.fail(silence, path="/api/", after=1)
    assert fetched() == FILES
    assert hub.waits and not hub.was_waited_out


def test_a_newer_commit_that_fails_leaves_the_earlier_download_whole(hub, monkeypatch):
    fetched()
    hub.publish("org/model", FILES | {"tokenizer.json": b"newer", "chat_template.jinja": b"new"})
    hub.fail(status(503), 999, ".*", "chat_template.jinja")
    with pytest.raises(OutageError, match="503"):
        fetched()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert fetched() == FILES


def test_a_snapshot_that_another_program_fetched_works_offline(hub, monkeypatch):
    huggingface_hub.snapshot_download("org/model", ignore_patterns=list(WEIGHTS))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert fetched() == FILES


@pytest.mark.parametrize("is_snapshot", [True, False])
@pytest.mark.parametrize("lacking", ["tokenizer_config.json", "chat_template.jinja"])
def test_a_partial_cache_of_another_program_is_refused(hub, monkeypatch, lacking, is_snapshot):
    files = FILES | {"chat_template.jinja": b"{{ messages }}", "special_tokens_map.json": b"{}"}
    hub.publish("org/model", files)
    if is_snapshot:
        huggingface_hub.snapshot_download("org/model", ignore_patterns=[lacking])
    else:
        for name in files.keys() - {lacking}:
            huggingface_hub.hf_hub_download("org/model", name)
    hub.fail(status(503), 999, ".*")
    with pytest.raises(OutageError, match="503"):
        fetched()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(OutageError, match=r"Unset HF_HUB_OFFLINE.*snapshots"):
        fetched()


def test_a_cache_that_knows_which_files_are_absent_works_in_an_outage(hub):
    for name in (*FILES, "special_tokens_map.json", "chat_template.jinja"):
        with suppress(huggingface_hub.errors.EntryNotFoundError):
            huggingface_hub.hf_hub_download("org/model", name)
    hub.fail(status(503), 999, ".*")
    assert fetched() == FILES


@pytest.mark.parametrize(("model", "code"), [("org/none", 401), ("org/model", 403)])
def test_a_refusal_is_neither_an_outage_nor_an_absent_file(hub, model, code):
    hub.fail(status(403), 99, "HEAD", "tokenizer_config")
    with pytest.raises(TokTrainError, match=f"answered {code}") as caught:
        download_tokenizer(model)
    assert not isinstance(caught.value, OutageError)


def test_rename_stops_in_an_outage(hub, cli, tmp_path):
    folder = write_folder(tmp_path / "toy", byte_level())
    hub.publish("org/model", {str(path): content for path, content in contents(folder).items()})
    hub.fail(status(503), 999, ".*", "tokenizer_config")
    command = ("rename", "org/model", "<|slot_0|>=<|tool|>", "-o", "new")
    outcome = cli(*command)
    assert (outcome.status, "503" in outcome.err) == (1, True)
    assert not (tmp_path / "new").exists()
    hub.recover()
    assert cli(*command).status == 0
    assert json.loads((tmp_path / "new/tokenizer_config.json").read_bytes())["eos_token"] == "</s>"


def test_the_signed_address_of_a_redirect_is_not_logged(hub, caplog, monkeypatch):
    def redirect(answer):
        answer.status = 302
        answer.headers["Location"] = f"{store.url}/model?Signature=s3cr3t"

    monkeypatch.setattr(logging.getLogger("huggingface_hub"), "handlers", [caplog.handler])
    with servers.serving() as store:
        store.files["model"] = FILES["tokenizer.model"]
        store.fail(drop)
        hub.fail(redirect, 99, ".*", "tokenizer.model")
        assert fetched() == FILES
    assert "s3cr3t" not in caplog.text
    assert "Signature=***" in caplog.text
