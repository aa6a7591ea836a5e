"""What a file of workers is read as. No gateway takes part."""

import pytest

from muster.cli.workers.files.reader import read_entries
from muster.cli.workers.files.rows import BadFile
from tests.support.gateway import complaint

WORKER = {
    "id": "007",
    "kind": "EXTERNAL_WORK_SYSTEM",
    "subject": {"kind": "EXTERNAL_SYSTEM", "ref": "007"},
    "displayName": "2026-01-02",
    "maxConcurrent": 10,
    "archiveAfterSeconds": 600,
    "capabilities": [{"ref": "cuda", "hash": "1.10"}, {"ref": "os", "hash": "true"}],
    "labels": [{"key": "1", "value": "no"}, {"key": "costCentre", "value": "R and D"}],
}
SAME_WORKER = {
    "cells.csv": "id,name,maxConcurrent,archiveAfter,capabilities,labels\n"
    "007,2026-01-02,010,10m,cuda=1.10 os = true,1=no; costCentre=R and D",
    "columns.tsv": "ID\tdisplay_name\tmax-concurrent\tArchive after\tCapability\tLabel.1\tLabel.costCentre\n"
    '007\t2026-01-02\t10\t600\t"cuda=1.10\r\nos=true"\tno\tR and D',
    "mappings.yaml": """
        - id: 007
          name: 2026-01-02
          maxConcurrent: 010
          archiveAfterSeconds: 10m
          capabilities: {cuda: 1.10, os: true}
          labels: {1: no, costCentre: R and D, unset: }
    """,
    "merged.yml": """
        workers:
        - <<: {name: overridden, maxConcurrent: 10, archiveAfter: 600}
          id: 007
          name: 2026-01-02
          capabilities: [cuda=1.10, os=true]
          label.1: no
          label.costCentre: R and D
    """,
    "as_the_api.json": """{"workers": [{
        "id": "007", "subject": {"kind": "EXTERNAL_SYSTEM", "ref": "007"}, "displayName": "2026-01-02",
        "maxConcurrent": 10, "archiveAfterSeconds": 600,
        "capabilities": [{"ref": "cuda", "hash": 1.10}, {"ref": "os", "hash": true}],
        "labels": [{"key": 1, "value": "no"}, {"key": "costCentre", "value": "R and D"}]
    }]}""",
}


def read(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_entries(str(folder / name), None)


@pytest.mark.parametrize("name", SAME_WORKER)
def test_every_spelling_gives_the_same_worker(tmp_path, name):
    assert [entry.input for entry in read(tmp_path, name, SAME_WORKER[name])] == [WORKER]


@pytest.mark.parametrize(
    ("suffix", "content"),
    [
        ("yaml", "- id: a\n  capabilities: [billing, french]"),
        ("yaml", "- id: a\n  capabilities: billing, french"),
        ("yaml", "- id: a\n  capabilities: {billing, french}"),
        ("yaml", "- id: a\n  capabilities: [{ref: billing}, french=]"),
        ("json", '[{"id": "a", "capabilities": ["billing", "french"]}]'),
        ("csv", 'id,capabilities\na,"billing, french"'),
        ("csv", "id,capabilities\na,billing; french"),
        ("csv", 'id,capabilities\na,"[billing, french]"'),
        ("csv", "id;capabilities\na;['billing', 'french']"),
    ],
)
def test_a_capability_needs_no_hash(tmp_path, suffix, content):
    [entry] = read(tmp_path, f"fleet.{suffix}", content)
    assert entry.input["capabilities"] == [{"ref": "billing", "hash": ""}, {"ref": "french", "hash": ""}]


@pytest.mark.parametrize("name", ["workers.json", "workers.yaml"])
def test_a_long_number_keeps_its_digits(tmp_path, name):
    [entry] = read(tmp_path, name, '[{"id": 18446744073709551617}]')
    assert entry.input["id"] == "18446744073709551617"


@pytest.mark.parametrize(
    ("suffix", "content", "line", "cause"),
    [
        ("csv", "Title\nid,maxConcurent\na,1", 2, "write `maxConcurrent`"),
        ("csv", "id,region\na,eu", 1, "label.region"),
        ("csv", "id,name,displayName\na,b,c", 1, "the same field"),
        ("csv", "a,b\nc,d", 1, "no header"),
        ("csv", "id,name\na,Smith, Jo", 2, "Column 3"),
        ("csv", "id,name\na,A\nb;B", 3, "no `,`"),
        ("csv", 'id,name\na,"open\nb,B\n', 2, "quote"),
        ("csv", "id,name\n#a,A", 2, "commented out"),
        ("csv", "id,maxConcurrent\na,1\nTotal,1", 3, "row of totals"),
        ("csv", "a,A\nid,name\nz,Z", 1, "header is on line 2"),
        ("csv", "id,name\n,A", 2, "`id` or a `ref`"),
        ("csv", "id,kind\na,robot", 2, "ai_agent"),
        ("csv", "id,maxConcurrent\na,1.000", 2, "whole number"),
        ("csv", "id,maxConcurrent\na,3000000000", 2, "whole number"),
        ("csv", "id,archiveAfter\na,1:30", 2, "10m"),
        ("csv", "id,capabilities\na,billing french", 2, "commas"),
        ("csv", "id,capabilities,name\na,[billing, french]", 2, "bracket"),
        ("csv", "id,labels\na,linux", 2, "KEY=VALUE"),
        ("csv", "id,name,kind\na,A\nb,B,human\n", 2, "2 of the header's 3 cells"),
        ("csv", "id,definition\na,d 1", 2, "ID VERSION HASH"),
        ("csv", "id,ref\na,host\nb,host", 3, "subject `host` is also on line 2"),
        ("csv", "id,ref,subject kind\na,host,\n,a,recipient", 3, "id `a` is also on line 2"),
        ("csv", "id,name\na,A\nb,Büro".encode("cp1252"), 3, "UTF-8"),
        ("csv", "id\na".encode("utf-16"), 1, "UTF-8"),
        ("yaml", "- id: a\n  name: A\n  id: b", 3, "`id` is set twice"),
        ("yaml", "- id: a\n- id: b\n  colour: red", 2, "`colour`"),
        ("yaml", "- id: a\n\tname: A", 2, "spaces"),
        ("yaml", "- id: a\n- b", 2, "keys with values"),
        ("yaml", "- id: a\n  labels: {region:eu}", 2, "`region:eu` as `key: value`"),
        ("yaml", "- id:\xa0a\n  name: A", 2, "no-break space"),
        ("yaml", "- id: [a]", 1, "must be text"),
        ("yaml", "- id: a\n- id: \x1b", 2, "control character"),
        ("yaml", "- {ref: a, subject: {ref: b}}", 1, "not both"),
        ("yaml", "- {id: a, definition: {id: d}}", 1, "definitionId"),
        ("json", '[\n{"id": "a"},\n\n{"id": "b",\n"id": "c"}]', 4, "`id` is set twice"),
        ("json", '[\n{"id": "a"}\n{"id": "b"}]', 3, "Mend the JSON"),
        ("json", '[{"id": "\\ud800"}]', 1, "surrogate"),
        ("json", '{"id": "a"}', 1, "a list"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, suffix, content, line, cause):
    with pytest.raises(BadFile) as bad:
        read(tmp_path, f"fleet.{suffix}", content)
    [problem] = bad.value.problems
    assert problem.line == line
    assert cause in problem.message


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("absent.csv", None, "No such file"),
        ("fleet.xlsx", "", "--format"),
        ("deep.json", "[" * 100_000, "too deeply"),
        ("many.csv", "id\n" + "a\n" * 30, "And 9 more."),
    ],
    ids=lambda value: str(value)[:12],
)
async def test_a_file_that_cannot_be_read_is_explained(call_cli, tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_text(content)
    assert cause in complaint(await call_cli("workers", "apply", tmp_path / name))
