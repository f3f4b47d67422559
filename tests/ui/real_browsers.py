"""Chromium and Firefox as people run them.

They are driven by WebDriver, since Playwright drives only its own build of Firefox, and turns off
the cache that Back uses.
"""

import os

import pytest
from selenium import webdriver
from selenium.common import WebDriverException
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

from tests.page import CHROMIUM, NO_CONNECTIONS, base_of, program

FIREFOX_OFFLINE = {
    "app.update.disabledForTesting": True,
    "datareporting.policy.dataSubmissionEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "toolkit.telemetry.enabled": False,
}


def firefox():
    browser, driver = program("firefox", "firefox-esr"), program("geckodriver")
    if not (browser and driver):
        pytest.skip("needs Firefox and geckodriver")
    options = webdriver.FirefoxOptions()
    options.binary_location = program("firefox-esr") or browser
    options.add_argument("--headless")
    for name, value in FIREFOX_OFFLINE.items():
        options.set_preference(name, value)
    return webdriver.Firefox(options, webdriver.FirefoxService(driver))


def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = program(*CHROMIUM) or ""
    for argument in ("--headless", *NO_CONNECTIONS, *["--no-sandbox"] * (os.geteuid() == 0)):
        options.add_argument(argument)
    return webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver")))


def type_over(control, text):
    """By keys alone. WebDriver's `clear` sends no input event, so a refresh would undo it."""
    control.send_keys(Keys.CONTROL, "a")
    control.send_keys(text)


class Tab:
    def __init__(self, driver, link):
        self.driver, self._base = driver, base_of(link)
        driver.get(link)

    def open(self, path, unfold=True):
        self.driver.get(self._base + path)
        if unfold:
            self.unfold()

    def back(self):
        self.driver.back()
        self.unfold()

    def unfold(self):
        self.driver.execute_script("document.querySelectorAll('details').forEach(d => d.open = 1)")

    def until(self, is_true):
        wait = WebDriverWait(self.driver, 15, 0.05, ignored_exceptions=[WebDriverException])
        return wait.until(lambda _: is_true())

    def all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def one(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def value(self, selector):
        return self.one(selector).get_property("value")

    def type(self, selector, text):
        type_over(self.one(selector), text)

    def click(self, selector):
        self.until(lambda: self.one(selector).click() or True)

    def save(self, selector, message):
        self.click(f"{selector} button")
        self.until(lambda: message in self.one("#done").text)

    def keys(self, keys, shift=False):
        """To whatever has the focus."""
        chain = ActionChains(self.driver, duration=0)
        if shift:
            chain.key_down(Keys.SHIFT).send_keys(keys).key_up(Keys.SHIFT).perform()
        else:
            chain.send_keys(keys).perform()

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)
