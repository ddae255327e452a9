from tests.tui.cli.command_reference import PAGE, REGENERATE, reference


def test_the_command_reference_matches_the_parsers():
    assert PAGE.read_text() == reference(), f"docs/commands.md is out of date. Run: {REGENERATE}"
