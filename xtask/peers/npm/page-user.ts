// A person at the example page, in Chromium: `page-user.ts URL SCREENSHOT`. They fill in a form, and
// ask for another colour. It prints what they saw as JSON.

import { launch } from "./chromium.ts";

const [url, path] = process.argv.slice(2);
const browser = await launch();
try {
  const page = await browser.newPage();
  page.setDefaultTimeout(60_000);
  const errors: string[] = [];
  page.on("pageerror", (error) => errors.push(error.message));
  await page.goto(url);
  const answered = async (text: string): Promise<void> => {
    await page.locator("body:not([aria-busy])").getByText(text).waitFor();
  };
  const say = async (text: string): Promise<void> => {
    await page.getByLabel("Message").fill(text);
    await page.getByRole("button", { name: "Send" }).click();
  };

  await say("Book a trip.");
  await answered("Fill it in.");
  const form = page.locator(".surface");
  const book = form.getByRole("button", { name: "Book" });
  const waited = [await book.isDisabled()];
  await form.locator("input[type=text]").fill("Tromsø");
  await form.locator("input[type=date]").fill("2027-05-17");
  await form.getByText("Train").click();
  waited.push(await book.isDisabled());
  await form.getByRole("checkbox").check();
  await say("Make it teal.");
  await answered("It is teal.");
  await page.screenshot({ path, fullPage: true });
  // A double click, faster than any answer.
  await book.evaluate((button: HTMLElement) => [button.click(), button.click()]);
  await answered("Booked.");

  const seen = {
    errors,
    waited,
    texts: (await form.locator(".a2ui-text").allInnerTexts()).map((text) => text.trim()),
    markup: await form.locator("a, img, b, em, strong, code, ul, ol, script").count(),
    background: await page.locator("body").evaluate((body) => body.style.backgroundColor),
  };
  console.log(JSON.stringify(seen));
} finally {
  await browser.close();
}
