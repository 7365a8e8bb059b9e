// A person in Chromium, who logs in at `oidc-provider`: `browser.ts agree|cancel REPORT URL`.
// It writes to the file REPORT the heading of each page, and the address and text of the last.

import { renameSync, writeFileSync } from "node:fs";
import { launch } from "./chromium.ts";

const [choice, report = "", url = ""] = process.argv.slice(2);
const MAX_PAGES = 8;

const browser = await launch();
try {
  const page = await browser.newPage();
  page.setDefaultTimeout(120_000);
  await page.goto(url);
  const headings: string[] = [];
  while (headings.length < MAX_PAGES) {
    const heading = await page.locator("h1").innerText();
    headings.push(heading);
    const submit = page.locator("button[type=submit]").first();
    if ((await submit.count()) === 0) {
      break;
    }
    if (heading === "Sign-in") {
      await page.fill("[name=login]", "operator");
      await page.fill("[name=password]", "any");
    }
    const cancels = heading === "Authorize" && choice === "cancel";
    const loaded = page.waitForEvent("load");
    await (cancels ? page.getByText("Cancel") : submit).click();
    await loaded;
  }
  const text = await page.locator("body").innerText();
  writeFileSync(`${report}.part`, JSON.stringify({ headings, address: page.url(), text }));
  renameSync(`${report}.part`, report);
} finally {
  await browser.close();
}
