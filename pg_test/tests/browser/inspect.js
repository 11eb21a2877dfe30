// Opens STEM.html in Chromium, saves screenshots beside it, and prints what it saw as JSON.
// @ts-check
const { execSync } = require("node:child_process");
const { chromium } = require("playwright-core");

/** @param {string} stem @returns {Promise<void>} */
async function inspect(stem) {
  const executablePath = execSync("command -v chromium").toString().trim();
  const args = ["--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"];
  const browser = await chromium.launch({ executablePath, args });
  const page = await browser.newPage({ viewport: { width: 375, height: 800 } });
  /** @type {string[]} */
  const requests = [];
  const url = `file://${stem}.html`;
  page.on("request", (request) => request.url() === url || requests.push(request.url()));
  page.on("console", (message) => requests.push(message.text()));
  await page.goto(url);
  const seen = await page.evaluate(() => ({
    text: document.body.innerText,
    overflow: [...document.querySelectorAll("body *")].filter((e) => e.getBoundingClientRect().right > 375).length,
    foreign: document.querySelectorAll("script, img, iframe, a, h1 b").length,
  }));
  /** @type {string[]} */
  const backgrounds = [];
  for (const [colorScheme, width] of /** @type {const} */ ([["dark", 375], ["light", 1000]])) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 1500 });
    backgrounds.push(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
    await page.screenshot({ path: `${stem}-${colorScheme}.png` });
  }
  await page.pdf({ path: `${stem}.pdf` });
  await browser.close();
  console.log(JSON.stringify({ ...seen, requests, backgrounds }));
}

inspect(String(process.argv[2]));
