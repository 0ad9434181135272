//! A browser under WebDriver: Chromium, or Firefox if `CMDSTAT_GECKODRIVER` names its driver.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Process, http};
use crate::support::wait_for;

pub struct Browser {
    address: String,
    session: String,
    driver: Process,
    is_firefox: bool,
    _temp: TempDir,
}

/// A driver's command, what it prints before its port, and the browser to ask it for.
type Driver = (Command, &'static str, Value);

fn chromium(is_root: bool) -> Driver {
    let mut flags = Vec::from_iter(
        "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
         --disable-background-networking --disable-component-update --window-size=1300,1000"
            .split(' '),
    );
    // Chromium's sandbox does not start for root.
    if is_root {
        flags.push("--no-sandbox");
    }
    let wanted = json!({"goog:chromeOptions": {"args": flags},
                        "goog:loggingPrefs": {"browser": "WARNING"}});
    (
        Command::new("chromedriver"),
        "successfully on port ",
        wanted,
    )
}

fn firefox(geckodriver: OsString) -> Driver {
    let mut command = Command::new(geckodriver);
    command.arg("--websocket-port=0");
    let options = json!({"args": ["--headless", "--width=1300", "--height=1000"],
                         "prefs": {"devtools.console.stdout.content": true}});
    let wanted = json!({"moz:firefoxOptions": options});
    (command, "Listening on 127.0.0.1:", wanted)
}

impl Browser {
    pub fn start() -> Self {
        let temp = TempDir::new().unwrap();
        let geckodriver = std::env::var_os("CMDSTAT_GECKODRIVER");
        let is_firefox = geckodriver.is_some();
        let (mut command, announcement, wanted) = match geckodriver {
            Some(path) => firefox(path),
            None => chromium(temp.path().metadata().unwrap().uid() == 0),
        };
        command.arg("--port=0").env("TMPDIR", temp.path());
        let (driver, port) = Process::start(&mut command, &temp.path().join("log"), announcement);
        let mut browser = Self {
            address: format!("127.0.0.1:{port}"),
            session: String::new(),
            driver,
            is_firefox,
            _temp: temp,
        };
        let session = browser.post("", json!({"capabilities": {"alwaysMatch": wanted}}));
        browser.session = format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    fn try_post(&self, path: &str, body: Value) -> Result<Value, String> {
        let line = format!("POST /session{}{path}", self.session);
        let response = http::request(&self.address, &line, &[], &body.to_string());
        match response.status {
            200 => Ok(response.json()["value"].take()),
            _ => Err(response.body),
        }
    }

    fn post(&self, path: &str, body: Value) -> Value {
        self.try_post(path, body).unwrap()
    }

    pub fn open(&self, url: &str) {
        self.post("/url", json!({ "url": url }));
    }

    pub fn reload(&self) {
        self.post("/refresh", json!({}));
    }

    pub fn back(&self) {
        self.post("/back", json!({}));
    }

    /// Sends a command of Chromium's own protocol.
    pub fn devtools(&self, command: &str, parameters: Value) {
        self.post(
            "/goog/cdp/execute",
            json!({"cmd": command, "params": parameters}),
        );
    }

    pub fn set_width(&self, width: u32) {
        let screen =
            json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", screen);
    }

    /// Waits until a JavaScript expression is true.
    #[track_caller]
    pub fn wait_until(&self, expression: &str) {
        wait_for(expression, || {
            (self.evaluate(expression) == true).then_some(())
        });
    }

    /// Waits until the text of an element that a CSS selector finds has this part.
    #[track_caller]
    pub fn wait_for_part(&self, selector: &str, part: &str) {
        let mut last = Vec::new();
        wait_for(&format!("{part:?} in {selector}"), || {
            let found = self.texts(selector);
            if found != last {
                println!("{selector}: {found:?} {:?}", self.texts("#notices"));
            }
            last = found;
            last.iter().any(|text| text.contains(part)).then_some(())
        });
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        let script = format!("return {expression}");
        self.post("/execute/sync", json!({"script": script, "args": []}))
    }

    /// The text of each element that a CSS selector finds.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        let texts = format!("{all}.map(element => element.textContent)");
        // Firefox answers null if it changes to another document meanwhile.
        wait_for(selector, || {
            serde_json::from_value(self.evaluate(&texts)).ok()
        })
    }

    #[track_caller]
    pub fn wait_for_texts(&self, selector: &str, wanted: &[&str]) {
        let mut last = None;
        wait_for(&format!("{wanted:?} in {selector}"), || {
            let found = self.texts(selector);
            if last.replace(found.clone()).as_ref() != Some(&found) {
                println!("{selector}: {found:?} {:?}", self.texts("#notices"));
            }
            (found == wanted).then_some(())
        });
    }

    /// Finds it anew until the action works, since a refresh may replace it.
    fn act(&self, xpath: &str, action: impl Fn(&Value, &str) -> Result<Value, String>) {
        wait_for(xpath, || {
            let element = self
                .try_post("/element", json!({"using": "xpath", "value": xpath}))
                .ok()?;
            action(&element, element.as_object()?.values().next()?.as_str()?).ok()
        });
    }

    pub fn click(&self, xpath: &str) {
        self.act(xpath, |_, id| {
            self.try_post(&format!("/element/{id}/click"), json!({}))
        });
    }

    pub fn write(&self, xpath: &str, text: &str) {
        self.act(xpath, |_, id| {
            self.try_post(&format!("/element/{id}/value"), json!({"text": text}))
        });
    }

    /// Drags between two distances from an element's middle.
    pub fn drag(&self, xpath: &str, from: i32, to: i32) {
        self.act(xpath, |element, _| {
            let go = |x| json!({"type": "pointerMove", "origin": element, "x": x, "y": 0});
            let button = |what| json!({"type": what, "button": 0});
            let steps = [go(from), button("pointerDown"), go(to), button("pointerUp")];
            let mouse = json!({"type": "pointer", "id": "mouse", "actions": steps});
            self.try_post("/actions", json!({ "actions": [mouse] }))
        });
    }

    /// Touches an element's middle with a finger, and lifts it.
    pub fn tap(&self, xpath: &str) {
        self.act(xpath, |element, _| {
            let steps = json!([{"type": "pointerMove", "origin": element, "x": 0, "y": 0},
                               {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}]);
            let finger = json!({"type": "pointer", "id": "finger", "actions": steps,
                                "parameters": {"pointerType": "touch"}});
            self.try_post("/actions", json!({ "actions": [finger] }))
        });
    }

    /// Exceptions, failed requests and breaches of the policy, since the last call.
    /// Firefox tells only of exceptions, and of all since its start.
    pub fn complaints(&self) -> Value {
        if self.is_firefox {
            let said = self.driver.said();
            let of_page = ["JavaScript error: http", "JavaScript error: file"];
            let is_of_page = |line: &&str| of_page.iter().any(|start| line.starts_with(start));
            return said.lines().filter(is_of_page).collect();
        }
        self.post("/se/log", json!({"type": "browser"}))
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        http::request(
            &self.address,
            &format!("DELETE /session{}", self.session),
            &[],
            "",
        );
    }
}
