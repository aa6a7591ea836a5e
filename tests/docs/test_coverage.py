"""No example enters the manual without a test that runs or validates it."""

from collections import Counter

import pytest

from tests.docs.manual import PAGES, ROOT, tokens

# Tests that find every block of a language by themselves.
BY_LANGUAGE = {
    "sh": "docs/test_shell.py::test_a_script_parses",
    "graphql": "docs/test_graphql.py::test_an_operation_fits_the_schema",
    "yaml": "docs/test_settings.py::test_a_settings_file_loads_and_takes_effect_without_warnings",
}
# For any other language, a test for each block of the page.
BY_PAGE = {
    ("README.md", "python"): ["docs/test_python.py::test_the_first_example_of_the_readme"],
    ("api.md", "json"): ["docs/test_curl.py::test_the_first_request_gets_the_answer_shown"],
    ("ask-a-person.md", "python"): ["docs/test_python.py::test_an_agent_asks_a_person"],
    ("cli.md", "text"): ["docs/test_recipes.py::test_applying_prints_what_is_shown"],
    ("client.md", "python"): [
        "docs/test_python.py::test_the_first_example_of_the_client",
        "docs/test_python.py::test_the_blocking_client",
        "docs/test_python.py::test_a_claim_and_a_lease_are_held",
        "docs/test_python.py::test_any_document_is_sent_and_followed",
    ],
    ("run-in-containers.md", "ini"): ["docs/test_fragments.py::test_the_workers_variables_complete_the_unit"],
    ("run-in-containers.md", "text"): ["docs/test_fragments.py::test_the_new_lines_fit_the_compose_file"],
    ("run-in-production.md", "yml"): ["operations/test_alerts.py::"],
    ("drivers.md", "python"): 2 * ["pools/test_driver_authoring.py::test_the_documented_driver_passes"],
    ("drivers.md", "toml"): ["pools/test_driver_authoring.py::test_a_driver_loads_by_entry_point"],
    ("embed-the-gateway.md", "python"): ["support/embedding.py::embedding_host"],
    ("show-a-user-their-task.md", "html"): ["browser/test_end_users.py::test_a_page_follows_its_task"],
    ("show-a-user-their-task.md", "python"): ["browser/test_end_users.py::test_another_user_gets_no_token"],
    ("share-work-fairly.md", "python"): [
        "docs/test_flow_control.py::test_customers_take_turns",
        "docs/test_flow_control.py::test_each_call_to_a_model_is_a_child",
    ],
    ("retry-failed-tasks.md", "python"): ["docs/test_retries.py::test_the_client_retries_what_failed"],
    ("run-on-postgresql.md", "text"): 2
    * ["docs/test_fragments.py::test_an_address_is_read_without_warnings"],
    ("serve-over-tls.md", "nginx"): ["browser/test_proxy.py::"],
    ("schedule-tasks.md", "python"): ["docs/test_python.py::test_a_schedule_is_put"],
    ("settings.md", "json"): ["docs/test_fragments.py::test_a_directorys_answer_is_understood"],
    ("settings.md", "python"): ["docs/test_fragments.py::test_a_recipient_source_serves_a_gateway"],
    ("test-your-workers.md", "python"): 2 * ["testing/test_pytest_plugin.py::test_the_manuals_examples_pass"],
    ("trace-a-task.md", "python"): ["docs/test_python.py::test_a_trace_is_printed"],
    ("tutorial.md", "python"): 4 * ["docs/test_tutorial.py::test_the_desk_grows"],
    ("report-costs.md", "python"): ["docs/test_usage.py::test_each_customers_cost_is_printed"],
    ("notify-a-backend.md", "python"): ["docs/test_webhooks.py::test_the_receiver_hears_of_a_tasks_end"],
    ("write-a-worker.md", "python"): [
        "docs/test_python.py::test_a_function_serves_until_it_is_signalled",
        "docs/test_python.py::test_an_audit_counts_the_pages_that_could_be_scanned",
        "docs/test_python.py::test_research_takes_up_a_topic_that_is_sent",
    ],
}


def needing_their_own_test(pages):
    return Counter(
        (page.name, token.info)
        for page in pages
        for token in tokens(page)
        if token.type in ("fence", "code_block") and token.info not in BY_LANGUAGE
    )


def test_every_block_has_a_test():
    assert needing_their_own_test(PAGES) == {where: len(tests) for where, tests in BY_PAGE.items()}


def test_those_tests_exist():
    for test in [*BY_LANGUAGE.values(), *(test for tests in BY_PAGE.values() for test in tests)]:
        file, _, name = test.partition("::")
        assert f"def {name}" in (ROOT / "tests" / file).read_text(), test


@pytest.mark.parametrize(
    ("text", "language"), [("```js\nx\n```", "js"), ("```\nx\n```", ""), ("    indented", "")]
)
def test_an_unchecked_block_would_be_noticed(tmp_path, text, language):
    (tmp_path / "new.md").write_text(text)
    assert needing_their_own_test([tmp_path / "new.md"]) == {("new.md", language): 1}
