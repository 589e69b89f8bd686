"""Headless Chromium, driven as a user would drive the live page."""

import json
from pathlib import Path
from typing import Any

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

from harness import Node, wait_until


class Browser:
    def __init__(self) -> None:
        options = webdriver.ChromeOptions()
        # Its sandbox refuses root, which the tests are in their namespace.
        for flag in ("headless", "no-sandbox", "disable-gpu", "disable-dev-shm-usage",
                     "no-proxy-server"):
            options.add_argument(f"--{flag}")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        options.ignore_local_proxy_environment_variables()
        self.driver = webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options)
        self.origin = ""
        self.emulate()

    def emulate(self, width: int = 1280, height: int = 720, scheme: str = "light") -> None:
        """Sets the size of the screen, and the theme that its system prefers."""
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": height, "deviceScaleFactor": 1, "mobile": False})
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {
            "features": [{"name": "prefers-color-scheme", "value": scheme}]})

    def open(self, node: Node, view: str = "") -> None:
        self.origin = f"http://{node.host}:{node.http_port}/"
        self.driver.get(self.origin + view)

    def leave(self) -> None:
        self.driver.get("about:blank")

    def script(self, source: str, *args: object) -> Any:
        return self.driver.execute_script(source, *args)

    def texts(self, selector: str) -> list[str]:
        """Of the matching elements that are shown, read at one instant."""
        found = self.script("return [...document.querySelectorAll(arguments[0])]"
                            ".filter(one => one.checkVisibility()).map(one => one.innerText)",
                            selector)
        return [" ".join(text.split()) for text in found]

    def expect(self, selector: str, texts: list[str]) -> None:
        """Waits until the matching elements begin with those that have these texts."""
        try:
            wait_until(lambda: self.texts(selector)[:len(texts) or None] == texts)
        except AssertionError:
            raise AssertionError(f"{selector} shows {self.texts(selector)}, not {texts}") from None

    def expect_part(self, selector: str, part: str) -> None:
        wait_until(lambda: any(part in text for text in self.texts(selector)),
                   f"{part!r} in {selector}")

    def click(self, text: str) -> None:
        """Follows the first link that has this in its text."""
        wait_until(lambda: self.driver.find_elements(By.PARTIAL_LINK_TEXT, text), text)[0].click()

    def press(self, *keys: str) -> None:
        webdriver.ActionChains(self.driver, duration=0).send_keys(*keys).perform()

    def console(self) -> list[str]:
        """Its errors and warnings since the last call."""
        return [entry["message"] for entry in self.driver.get_log("browser")
                if entry["level"] in ("SEVERE", "WARNING")]

    def requests(self) -> list[str]:
        """The URLs asked for since the last call."""
        events = (json.loads(entry["message"])["message"]
                  for entry in self.driver.get_log("performance"))
        urls = [event["params"]["request"]["url"] for event in events
                if event["method"] == "Network.requestWillBeSent"]
        return [url for url in urls if not url.startswith("data:")]

    def screenshot(self, path: Path) -> None:
        path.write_bytes(self.driver.get_screenshot_as_png())
