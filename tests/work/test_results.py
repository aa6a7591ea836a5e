"""What a command's output becomes."""

import pytest

from muster.runner.commands import Finished
from muster.runner.results import LONGEST_OUTPUT, settlement_of


def result_of(output):
    settlement = settlement_of(Finished(0, output.encode()))
    assert settlement.outcome == "COMPLETED"
    return settlement.result


@pytest.mark.parametrize(
    "output",
    [
        *("", "\n", "plain\n", "1\n2\n", "NaN", '\ufeff{"a": 1}', '"\\ud800"'),
        *("1.10\n", "12345e67\n", "1E5", "007", "-0", " 7\n", "7\n\n", "0.1234567890123456789012"),
        *("18446744073709551617\n", "100000000000000000000", '{"order": -9223372036854775809}'),
        *('{"a": 1, "a": 2}', '[{"b": {"a": 1, "\\u0061": 1}}]'),
        *('{"amount": 12345678901234567.89}', "[0.1234567890123456789012]", "[1e400]", "[1e-400]"),
        "[1e-99999999999999999999999]",
        pytest.param("[ " * 1_000 + "]" * 1_000, id="deep"),
    ],
)
def test_output_that_parsing_would_change_stays_text(output):
    assert result_of(output) == output


@pytest.mark.parametrize(
    ("output", "value"),
    [
        ("7\n", 7),
        ("-1.5\r\n", -1.5),
        ("1.0", 1.0),
        ("true\n", True),
        ("null\n", None),
        (' "1.10" \n', "1.10"),
        ('{\n  "price": 1.10,\n  "a": {"price": "\\u00e9"}\n}\n', {"price": 1.1, "a": {"price": "é"}}),
        ("[18446744073709551615, 1e20, 0.30000000000000004]", [2**64 - 1, 1e20, 0.1 + 0.2]),
    ],
)
def test_json_that_loses_nothing_is_parsed(output, value):
    assert repr(result_of(output)) == repr(value)


@pytest.mark.parametrize(
    ("output", "result"),
    [
        ("yes\n", "yes"),
        (" yes\r\n", "yes"),
        ('"yes"\n', "yes"),
        ("1\n", "1"),
        ("null", "null"),
        ("no\n", "no\n"),
    ],
)
def test_a_choice_may_be_printed_as_a_line_or_as_json(output, result):
    assert settlement_of(Finished(0, output.encode()), ["yes", "1", "null"]).result == result


@pytest.mark.parametrize(("status", "retryable"), [(0, False), (3, True)])
@pytest.mark.parametrize(
    ("output", "cause"),
    [(b"caf\xe9", "not UTF-8: it has the byte 0xe9 at offset 3"), (b"x" * (LONGEST_OUTPUT + 1), "is over")],
    ids=["Latin-1", "long"],
)
def test_unfit_output_fails_the_run_for_good_unless_the_command_failed(output, cause, status, retryable):
    settlement = settlement_of(Finished(status, output, b"warning"))

    assert (settlement.outcome, settlement.retryable) == ("FAILED", retryable)
    assert cause in settlement.result.pop("error")
    assert settlement.result == {"exitStatus": status, "stderr": "warning"}


@pytest.mark.parametrize(
    ("output", "kept"), [(b"", {}), (b"1.10\n", {"stdout": "1.10\n"}), (b'{"a": 1}', {"stdout": {"a": 1}})]
)
def test_a_failure_has_its_status_and_errors_beside_any_output(output, kept):
    settlement = settlement_of(Finished(3, output, b"disk full"))

    assert (settlement.outcome, settlement.retryable) == ("FAILED", True)
    assert settlement.result == {"exitStatus": 3, "stderr": "disk full", **kept}


@pytest.mark.parametrize("output", [b"a\0b", b"x" * 2**18], ids=["NUL", "long"])
def test_a_failure_leaves_out_output_that_would_be_refused_and_says_so(output):
    result = settlement_of(Finished(3, output, b"disk full")).result

    assert "left out" in result.pop("error")
    assert result == {"exitStatus": 3, "stderr": "disk full"}
