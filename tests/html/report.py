"""The HTML report as a reader handles it, and what it should show."""

import attrs
from selenium.webdriver import ActionChains
from selenium.webdriver.support.select import Select

import formats
from formats.model.units import amount
from tests.html.browser import wait_for_report
from tests.profiles import CYCLES, snapshot_of

LEVEL_HEIGHT = 22
GAME = snapshot_of(
    {
        "main": {
            "loop": (1, 100),
            "loop>update": (3, 50),
            "loop>update>mul": (7, 150),
            "loop>draw": (2, 500),
            "loop>draw>mul": (5, 200),
        }
    },
    **CYCLES,
)

# Scrolls through a table, and gives each row's level and the texts of the parts that are asked for.
READ_TABLE = """
const [box, parts] = arguments, rows = [];
for (box.scrollTop = 0; ; box.scrollTop += box.clientHeight - 60) {
  box.dispatchEvent(new Event("scroll"));
  for (const row of box.querySelectorAll("[aria-selected]")) {
    const texts = [...row.querySelectorAll(parts)].map((part) => part.textContent);
    rows[row.ariaRowIndex - 2] = [Number(row.ariaLevel), ...texts];
  }
  if (box.scrollTop + box.clientHeight >= box.scrollHeight) return rows;
}
"""


class Report:
    """The open page, as a reader handles it."""

    def __init__(self, browser):
        self.browser = browser
        wait_for_report(browser)

    def __getitem__(self, selector):
        return self.browser.find_element("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return self.browser.execute_script(script, selector)

    def text(self, selector):
        (text,) = self.texts(selector)
        return text

    def pairs(self, selector):
        return dict(zip(self.texts(f"{selector} dt"), self.texts(f"{selector} dd"), strict=True))

    def press(self, *keys):
        ActionChains(self.browser, duration=0).send_keys(*keys).perform()

    def back(self):
        self.browser.execute_async_script("onpopstate = () => arguments[0](); history.back()")

    def pick(self, thread):
        Select(self["#thread"]).select_by_value(str(thread))

    def table(self, name, parts=".name, .amount, .calls"):
        """Each row's level, name, self time, total time and calls."""
        self.click(f"#{name}-tab")
        return list(map(tuple, self.browser.execute_script(READ_TABLE, self[f"#{name}"], parts)))

    def click(self, selector):
        """It is quicker than the pointer, and scrolls nothing."""
        self.browser.execute_script("document.querySelector(arguments[0]).click()", selector)

    def search(self, text):
        script = 'arguments[0].value = arguments[1]; arguments[0].dispatchEvent(new Event("input"))'
        self.browser.execute_script(script, self["#search"], text)

    def in_view(self, selector):
        """Whether the pointer could reach both ends of it, without any scrolling."""
        script = """const [part] = arguments;
            const { left, right, top, height } = part.getBoundingClientRect();
            const at = (x) => document.elementFromPoint(x, top + height / 2);
            return part.contains(at(left + 2)) && part.contains(at(right - 2))"""
        return self.browser.execute_script(script, self[selector])

    def names(self, table):
        return [row[1] for row in self.table(table)]

    def hot_spots(self):
        return [row[1:] for row in self.table("spots")]

    def links(self, kind):
        """The name, calls and time of each caller or callee."""
        columns = (self.texts(f"#{kind} {part}") for part in (".name", "small", ".amount"))
        return list(zip(*columns, strict=True))

    @property
    def selected(self):
        return self.text("#details h2")

    def point(self, across, level):
        """Moves the pointer to a fraction of the flame graph's width, at a level."""
        canvas = self["#flame canvas"]
        size = canvas.size
        x, y = size["width"] * (across - 0.5), (level + 0.5) * LEVEL_HEIGHT - size["height"] / 2
        return ActionChains(self.browser, duration=0).move_to_element_with_offset(canvas, x, y)

    def flame_colour(self, across, level):
        script = """const [canvas, across, y] = arguments;
            const copy = new OffscreenCanvas(1, 1).getContext("2d");
            copy.drawImage(canvas, -Math.round(canvas.width * across), -y);
            return [...copy.getImageData(0, 0, 1, 1).data]"""
        return self.browser.execute_script(
            script, self["#flame canvas"], across, level * LEVEL_HEIGHT + 4
        )


def over(report, selector, across=0.5, down=0.5):
    """Moves the pointer to a fraction of an element's width and height."""
    part = report[selector]
    x, y = part.size["width"] * (across - 0.5), part.size["height"] * (down - 0.5)
    return ActionChains(report.browser, duration=0).move_to_element_with_offset(part, x, y)


def shown(ticks, snapshot):
    return amount(ticks, snapshot.unit).replace("us", "µs")


def hot_spots(snapshot):
    working = tuple(tree for tree in snapshot.threads if tree.name != "<idle>")
    return [
        (str(at), shown(self_time, snapshot), shown(total, snapshot), f"{calls:,}")
        for at, calls, self_time, total in formats.hot_spots(
            attrs.evolve(snapshot, threads=working)
        )
    ]
