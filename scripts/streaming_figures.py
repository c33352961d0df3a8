"""Training from the Hub, a web server and S3, beside the same files on disk.

    streaming_figures.py prose.txt [FORM ...]

The servers are on this machine. The Hub and the web server are the tests' stand-ins, slowed to
40 ms for each request and 25 MB/s for each connection. S3 is moto, which is not slowed. moto
reads a whole object from disk for every range; here it keeps each in memory, unless PLAIN_MOTO=1.
"""

import os
import sys
import tempfile
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from moto.s3.models import FakeKey

from measuring import measure, print_table, require_same_merges, training

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers import servers
from helpers.corpora import as_jsonl, checked_zstd

COPIES, DOCUMENT_CHARACTERS = 4, 4000
ROUNDS = int(os.environ.get("ROUNDS", 3))
LIMIT = {"limit": "600MB"}


def write_files(text: str, folder: Path) -> dict[str, bytes]:
    step = DOCUMENT_CHARACTERS
    documents = [text[start : start + step] for start in range(0, len(text), step)]
    parquet = pa.BufferOutputStream()
    pq.write_table(pa.table({"text": documents}), parquet, row_group_size=1000)
    contents = {
        "data/train-{}.parquet": parquet.getvalue().to_pybytes(),
        "lines/train-{}.jsonl.zst": checked_zstd(as_jsonl({"text": one} for one in documents)),
    }
    files = {name.format(n): data for name, data in contents.items() for n in range(COPIES)}
    for name, data in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(data)
    return files


def main(corpus: Path, wanted: list[str], stack: ExitStack) -> None:
    scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    files = write_files(corpus.read_text(encoding="utf-8"), scratch)
    hub = stack.enter_context(servers.serving(servers.Hub))
    site = stack.enter_context(servers.serving())
    s3 = stack.enter_context(servers.serving_s3())
    for server in (hub, site):
        server.latency, server.rate = 0.04, 25e6
    hub.signature, site.files = "1", files
    datasets = {}
    for name, folder in (("web", "data/"), ("lines", "lines/")):
        own = {path: files[path] for path in files if path.startswith(folder)}
        # Without a revision, `datasets` would also ask a second host, which has no stand-in.
        commit = hub.publish(f"datasets/mock/{name}", own)
        datasets[name] = {"dataset": f"mock/{name}", "revision": commit}
    for name, data in files.items():
        s3.put_object(Bucket="bucket", Key=name, Body=data)
    if not os.environ.get("PLAIN_MOTO"):
        FakeKey.value = property(cache(FakeKey.value.fget))
    os.environ.update(
        HF_ENDPOINT=hub.url,
        HF_HOME=str(scratch / "hub"),
        HF_UPDATE_DOWNLOAD_COUNTS="0",
        HF_HUB_DISABLE_TELEMETRY="1",
    )

    parquet, lines = "data/*.parquet", "lines/*.jsonl.zst"
    on_hub = {"path": f"hf://datasets/mock/web/{parquet}"}
    # Each with the pattern of the same files on disk.
    sources: dict[str, tuple[dict[str, Any], str]] = {
        "`dataset:`": (datasets["web"], parquet),
        "`dataset:` with `limit`": (datasets["web"] | LIMIT, parquet),
        "`hf://`": (on_hub, parquet),
        "`hf://` with `limit`": (on_hub | LIMIT, parquet),
        "`dataset:` of `.jsonl.zst`": (datasets["lines"], lines),
        "HTTP, Parquet": ({"path": f"{site.url}/{parquet}"}, parquet),
        "HTTP, `.jsonl.zst`": ({"path": f"{site.url}/{lines}"}, lines),
        "HTTP, `.jsonl.zst` with `limit`": ({"path": f"{site.url}/{lines}"} | LIMIT, lines),
        "S3, Parquet": ({"path": f"s3://bucket/{parquet}"}, parquet),
        "S3, `.jsonl.zst`": ({"path": f"s3://bucket/{lines}"}, lines),
    }
    rows: list[list[object]] = [
        ["source", "time, peak memory", "on disk", "ratio", "fetched", "requests to `/resolve/`"]
    ]
    for name, (source, pattern) in sources.items():
        if wanted and not any(word in name for word in wanted):
            continue
        local = {"path": str(scratch / pattern)} | (LIMIT if "limit" in source else {})
        recipe = {"vocab_size": 50_000, "pre_tokenizer": "gpt2"}
        pairs = []
        for _ in range(ROUNDS):
            hub.requests.clear()
            hub.sent = site.sent = 0
            far = measure(training(recipe | {"corpus": source}, scratch / "far"))
            pairs.append((far, measure(training(recipe | {"corpus": local}, scratch / "near"))))
        require_same_merges(scratch / "far", scratch / "near")
        far, near = (sorted(costs)[ROUNDS // 2] for costs in zip(*pairs, strict=True))
        sent = f"{(hub.sent + site.sent) / 1e6:.0f} MB" if hub.sent + site.sent else ""
        ratio = f"{far.seconds / near.seconds:.2f}"
        rows.append([name, far, f"{near.seconds:.1f} s", ratio, sent, hub.resolves or ""])
    print_table(rows)


if __name__ == "__main__":
    with ExitStack() as stack:
        main(Path(sys.argv[1]), sys.argv[2:], stack)
