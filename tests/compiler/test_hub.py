"""Files on the Hugging Face Hub, and weights in shards, there or on disk."""

import json
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from huggingface_hub import constants
from safetensors.numpy import save

import graphc
from graphc.cli import main
from tests.compiler.harness import V, X, assert_gives, assert_refused, completed, table
from tests.mock_hub import TOKEN, mock_hub, npy

INDEX, FIRST, SECOND = "model.safetensors.index.json", "one.safetensors", "two.safetensors"
FILES = {"x.npy": npy(X), "m.safetensors": save({"fc.w": X, "fc.b": V})}


def index_of(weight_map):
    return json.dumps({"metadata": {"total_size": 48}, "weight_map": weight_map}).encode()


SHARDED = {
    INDEX: index_of({"fc.w": FIRST, "fc.b": SECOND, "out": SECOND}),
    FIRST: save({"fc.w": X}),
    SECOND: save({"fc.b": V, "out": 2 * V}),
}


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with mock_hub(monkeypatch, tmp_path / "home") as hub:
        hub.publish("acme/tiny", FILES)
        hub.publish("acme/big", {f"text/{name}": data for name, data in SHARDED.items()})
        yield hub


def spec_of(file, output="c"):
    return f"constants:\n  c: {{file: {file}}}\noutputs:\n  y: {output}"


def errors_of(spec, **options):
    Path("spec.yaml").write_text(completed(spec))
    return [d for d in graphc.check("spec.yaml", **options) if d.severity == "error"]


@table(
    {
        "model": ("a/b/x.npy", "a/b", "main", "x.npy"),
        "named a model": ("models/a/b/x.npy", "a/b", "main", "x.npy"),
        "data set": ("datasets/a/b/train/x.npy", "datasets/a/b", "main", "train/x.npy"),
        "space": ("spaces/a/b@v2/x.npy", "spaces/a/b", "v2", "x.npy"),
        "pull request": ("a/b@refs/pr/1/x.npy", "a/b", "refs/pr/1", "x.npy"),
        "quoted": ("a/b@fix%2Fbias/d/x.npy", "a/b", "fix/bias", "d/x.npy"),
        "at sign in a name": ("a/b/x@2.npy", "a/b", "main", "x@2.npy"),
    }
)
def test_an_address_is_fetched_once(case, hub):
    address, repository, revision, file = case
    hub.publish(repository, {file: npy(X)}, revision)
    assert_gives(spec_of(f"hf://{address}"), {"y": X})
    hub.requests.clear()
    assert_gives(spec_of(f"hf://{address}"), {"y": X})
    assert (hub.downloads, hub.requests) == ([file], [])


@table(
    {
        "no name": ("acme", "malformed"),
        "no file": ("datasets/acme/tiny", "names no file"),
        "bucket": ("buckets/acme/tiny/x.npy", "names no file"),
        "file above": ("acme/tiny/../x.npy", "leads out"),
        "revision above": ("acme/tiny@..%2F..%2Fmain/x.npy", "leads out"),
    }
)
def test_a_wrong_address_is_not_asked_for(case, hub):
    assert_refused(spec_of(f"«hf://{case[0]}"), f"G0507 {case[1]}")
    assert hub.requests == []


GATED = {"X-Error-Code": "GatedRepo"}
DISABLED = {"X-Error-Message": "Access to this resource is disabled."}
EXPIRED = {"X-Error-Message": "Invalid credentials in Authorization header"}


@pytest.mark.parametrize("file", FILES)
@table(
    {
        "gated": ("tiny", None, (401, GATED), "`acme/tiny` is gated", "hf auth login"),
        "gated for you": ("tiny", TOKEN, (403, GATED), "is gated", "may read gated"),
        "private": ("secret", None, None, "is private, or does not exist", "hf auth login"),
        "missing": ("gone", TOKEN, None, "`acme/gone` does not exist", "hf auth whoami"),
        "revision": ("tiny@v9", None, None, "has no revision `v9`", "a branch, a tag"),
        "file": ("big", None, None, "has no file", "list of files"),
        "disabled": ("tiny", None, (403, DISABLED), "has disabled", "another copy"),
        "expired": ("tiny", TOKEN, (401, EXPIRED), "status 401", "expired"),
        "forbidden": ("tiny", TOKEN, (403, {}), "status 403", "permission"),
        "mirror": ("tiny", None, (404, {}), "no such repository, revision or file", "each name"),
        "other": ("tiny", TOKEN, (400, {}), "status 400", "try again"),
        "unusable token": ("tiny", f"{TOKEN}\u2019", None, "request failed", "HF_TOKEN"),
    }
)
def test_each_refusal_has_its_reason_and_way_out(case, file, hub, monkeypatch):
    name, token, hub.refusals["acme/tiny"], reason, fix = case
    hub.publish("acme/secret", FILES)
    hub.private.add("acme/secret")
    if token:
        monkeypatch.setenv("HF_TOKEN", token)
    [found] = errors_of(spec_of(f"hf://acme/{name}/{file}"))
    assert (found.code, found.line) == ("G0507", 2)
    assert reason in found.message
    assert fix in found.help
    assert TOKEN not in CliRunner().invoke(main, ["check", "spec.yaml"]).output


def test_a_login_opens_a_private_repository(hub, monkeypatch):
    hub.private.add("acme/tiny")
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    assert_gives(spec_of("hf://acme/tiny/m.safetensors", "c.fc.w"), {"y": X})


@pytest.mark.parametrize("file", FILES)
def test_offline(file, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert_refused(spec_of(f"«hf://acme/tiny/{file}"), "G0507 HF_HUB_OFFLINE")


def test_a_download_that_fails_after_its_header_came(hub):
    hub.refuses_downloads = True
    Path("spec.yaml").write_text(completed(spec_of("hf://acme/tiny/m.safetensors", "c.fc.w")))
    result = CliRunner().invoke(main, ["build", "spec.yaml"])
    assert "G0507" in result.output
    assert "status 403" in result.output
    assert "spec.yaml:2:" in result.output


def test_a_damaged_header(hub):
    hub.publish("acme/tiny", {"m.safetensors": b"not this format"})
    assert_refused(spec_of("«hf://acme/tiny/m.safetensors"), "G0502 header")


def test_without_the_client(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    assert_refused(spec_of("«hf://acme/tiny/x.npy"), "G0507 `hub` extra")


@pytest.mark.parametrize("file", ["tiny/x.npy", f"big/text/{INDEX}"])
def test_a_root_refuses_the_hub(file, hub, tmp_path):
    assert [d.code for d in errors_of(spec_of(f"hf://acme/{file}"), root=tmp_path)] == ["G0506"]
    assert hub.requests == []


def test_check_reads_only_the_header(hub):
    spec = spec_of("hf://acme/tiny/m.safetensors", "c.fc.w")
    assert (errors_of(spec), hub.downloads) == ([], [])
    assert_gives(spec, {"y": X})


def test_only_the_shards_that_are_used_are_downloaded(hub, monkeypatch):
    spec = spec_of(f"hf://acme/big/text/{INDEX}", "c.out + c.fc.b")
    assert (errors_of(spec), hub.downloads) == ([], [f"text/{INDEX}"])
    assert_gives(spec, {"y": 3 * V})
    assert hub.downloads == [f"text/{INDEX}", f"text/{SECOND}"]
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert_gives(spec, {"y": 3 * V})


def test_shards_are_of_the_commit_of_their_index(hub):
    hub.publish("acme/moving", SHARDED)
    assert_gives(spec_of(f"hf://acme/moving/{INDEX}", "c.fc.w"), {"y": X})
    hub.publish("acme/moving", SHARDED | {SECOND: save({"fc.b": -V, "out": -V})})
    assert_gives(spec_of(f"hf://acme/moving/{INDEX}", "c.fc.w + c.fc.b"), {"y": X + V})


@pytest.fixture
def local(tmp_path):
    (folder := tmp_path / "model").mkdir()
    for name, data in SHARDED.items():
        (folder / name).write_bytes(data)
    return folder


def test_local_shards_are_one_record_and_count_as_sources(local):
    spec = spec_of(f"model/{INDEX}, key: fc", "c.w + c.b")
    assert_gives(spec, {"y": X + V})
    sources = graphc.loads(completed(spec)).compilation.sources
    assert {path.resolve() for path in sources} >= {local / name for name in SHARDED}


def test_a_missing_shard_stops_only_its_users(local):
    (local / SECOND).unlink()
    assert_gives(spec_of(f"model/{INDEX}", "c.fc.w"), {"y": X})
    [found] = errors_of(spec_of(f"model/{INDEX}", "c.out"))
    assert (found.code, found.line) == ("G0501", 2)
    assert SECOND in found.message


@table(
    {
        "not JSON": (b"{", "must be JSON"),
        "no map": (b'{"weight_map": ["w"]}', "`weight_map`"),
        "pointer": (b"version https://git-lfs", "LFS pointer"),
        "above": (index_of({"w": f"../model/{FIRST}"}), "in its folder"),
        "above on Windows": (index_of({"w": f"..\\{FIRST}"}), "in its folder"),
        "absolute": (index_of({"w": f"/{FIRST}"}), "in its folder"),
        "itself": (index_of({"w": INDEX}), "not a .safetensors file"),
        "wrong shard": (index_of({"w": FIRST}), "does not hold `w`"),
    }
)
def test_a_wrong_index(case, local):
    (local / INDEX).write_bytes(case[0])
    [found] = errors_of(spec_of(f"model/{INDEX}", "c.w"))
    assert (found.code, found.line) == ("G0502", 2)
    assert case[1] in found.message


def test_a_shard_that_links_out_of_the_root(local, tmp_path, monkeypatch):
    (local / FIRST).rename(tmp_path / FIRST)
    (local / FIRST).symlink_to(tmp_path / FIRST)
    monkeypatch.chdir(local)
    assert_gives(spec_of(INDEX, "c.fc.w"), {"y": X})
    assert [d.code for d in errors_of(spec_of(INDEX, "c.fc.w"), root=local)] == ["G0506"]
