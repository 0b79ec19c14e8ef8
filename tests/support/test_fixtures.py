"""What other tests rest on: real Hermes runs against each test's own copy of the home."""


def test_hermes_and_its_gateway_work_on_the_copy(real_home):
    assert len(list((real_home / "skills").rglob("SKILL.md"))) > 70
    found = real_home.python("import hermes_constants; print(hermes_constants.get_hermes_home())")
    assert found.strip() == str(real_home.path)
    real_home.llm.script["capital"] = ["Bern."]
    with real_home.gateway() as gateway:
        assert gateway.chat("Name the capital.") == "Bern."
    assert gateway.process.poll() is not None
