"""A workflow's graph in Chromium, at 1,000 steps."""

import random

import pytest
from playwright.sync_api import expect

from tests.web.test_browser import page  # noqa: F401  a fixture
from tests.web.test_pages import workflow

pytestmark = pytest.mark.slow

NAMES = [f"transform_customer_orders_{number:03}" for number in range(1000)]
CHANCE = random.Random(1)
SHAPES = {
    "chain": {name: NAMES[max(at - 1, 0) : at] for at, name in enumerate(NAMES)},
    "fan": {NAMES[0]: [], **dict.fromkeys(NAMES[1:-1], NAMES[:1]), NAMES[-1]: NAMES[1:-1]},
    "mesh": {name: CHANCE.sample(NAMES[:at], min(at, 3)) for at, name in enumerate(NAMES)},
}
SCROLL = "[graph.scrollLeft, graph.scrollTop, scrollY]"


@pytest.mark.parametrize("shape", SHAPES)
def test_on_a_phone_it_opens_on_the_failed_step_and_keeps_the_readers_place(page, rig, site, shape):  # noqa: F811
    after, failed = SHAPES[shape], NAMES[700]
    flow = rig.client.submit_workflow(workflow(after))
    flow.steps[failed].abandon()
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"{site.url}/login?token=secret-of-reader")
    page.goto(f"{site.url}/workflows/{flow.id}")
    box, focused = page.locator(f"#step-{failed}"), page.locator("#graph a:focus")
    expect(box).to_be_in_viewport(ratio=1)
    expect(box.locator(".step")).to_have_text(failed)
    assert page.locator("#graph a").count() == 1000
    assert page.locator(".edge, #lines path").count() >= len(after[failed])
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    page.locator("#graph").press("ArrowLeft")
    expect(box).to_be_focused()
    page.keyboard.press("ArrowLeft")
    earlier = focused.get_attribute("id").removeprefix("step-")
    assert earlier in after[failed]
    expect(focused).to_be_in_viewport(ratio=1)

    place = page.evaluate(SCROLL)
    flow.steps[earlier].abandon()
    expect(focused).to_have_class("failed")
    assert page.evaluate(SCROLL) == place
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_contain_text(earlier)


def test_the_arrow_keys_reach_every_step_and_the_back_button_returns_to_one(page, rig, site):  # noqa: F811
    flow = rig.client.submit_workflow(workflow({"a": [], "b": ["a"], "c": ["a"], "d": ["c"]}))
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"{site.url}/login?token=secret-of-reader")
    page.goto(f"{site.url}/workflows/{flow.id}?step=b")
    page.locator("#graph").focus()
    for key, step in zip(("Up", "Up", "Down", "Up", "Down", "Right"), "bbcbcd", strict=True):
        page.keyboard.press(f"Arrow{key}")
        expect(page.locator(f"#step-{step}")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("flow-on-etl/d")
    page.go_back()
    expect(page.locator("#step-d")).to_be_in_viewport(ratio=1)
