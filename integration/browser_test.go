package integration

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

var screenshots = flag.String("screenshots", "", "save pictures of the dashboard's pages in this `folder`")

// zone is how the pages name the browser's time zone, which is not the masters'.
const zone = "GMT+9"

// These tests take turns, since several Chromiums would starve the masters of the other tests.
func TestDashboard(t *testing.T) {
	t.Parallel()
	t.Run("FollowsAndSteersABatch", testDashboardFollowsAndSteersABatch)
	t.Run("AcceptsAKeyAndShowsMarkupAsText", testDashboardAcceptsAKeyAndShowsMarkupAsText)
	t.Run("ShowsAWorkflowAndItsLoans", testDashboardShowsAWorkflowAndItsLoans)
	t.Run("BehindNginxOutlivesTheLeader", testDashboardBehindNginxOutlivesTheLeader)
	t.Run("SaysWhatTheLossOfTheOnlyMasterMeans", testDashboardSaysWhatTheLossOfTheOnlyMasterMeans)
	t.Run("DevOutlivesItsDashboardsConnections", testDevOutlivesItsDashboardsConnections)
	t.Run("SaysWhatARetryWillDoAndHasDone", testDashboardSaysWhatARetryWillDoAndHasDone)
	t.Run("GroupsAndShowsOutputsAsTheyAre", testDashboardGroupsAndShowsOutputsAsTheyAre)
	t.Run("KeepsAWorkflowsApprovalsAndRetriesInView", testDashboardKeepsAWorkflowsApprovalsAndRetriesInView)
	t.Run("RunsARunbookThroughItsTestAndApproval", testDashboardRunsARunbookThroughItsTestAndApproval)
	t.Run("ShowsTheFleetAndWhatItsFailuresShare", testDashboardShowsTheFleetAndWhatItsFailuresShare)
	t.Run("KeepsItsViewAcrossPagesAndLogins", testDashboardKeepsItsViewAcrossPagesAndLogins)
	t.Run("ShowsAConfigFaultAsText", testDashboardShowsAConfigFaultAsText)
	t.Run("SignsOnToTheDashboardAndTheCLI", testBrowserSignsOnToTheDashboardAndTheCLI)
}

// A browser is a headless Chromium with one tab. A script's error, or one of the security policy, fails its test.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) *browser {
	path := tool(t, "chromium")
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path),
		chromedp.WSURLReadTimeout(patience),
		chromedp.WindowSize(1280, 900),
		chromedp.DisableGPU,
		chromedp.Flag("disable-component-update", true),
		chromedp.IgnoreCertErrors,
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)
	ctx, stopProcess := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	ctx, stopTab := chromedp.NewContext(ctx)
	var listening sync.WaitGroup
	t.Cleanup(func() {
		stopTab()
		stopProcess()
		listening.Wait()
	})
	must(t, chromedp.Do(ctx))
	tokyo := emulation.SetTimezoneOverrideParams{TimezoneID: "Asia/Tokyo"}
	_, err := chromedp.Call(ctx, emulation.SetTimezoneOverride, tokyo)
	must(t, err)
	messages := chromedp.Console(ctx)
	listening.Go(func() {
		for message, err := range messages {
			// Requests fail on purpose, and Chromium has advice on forms.
			if err == nil && message.Type != "debug" && !strings.HasPrefix(message.Text, "Failed to load resource") {
				t.Errorf("the console has %s: %s (%s:%d)", message.Type, message.Text, message.URL, message.Line+1)
			}
		}
	})
	return &browser{t, ctx}
}

func (b *browser) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	must(b.t, chromedp.Do(ctx, actions...))
}

// logIn follows the link that a run of `brine ui` prints.
func (b *browser) logIn(ui *process) {
	b.t.Helper()
	b.do(chromedp.Navigate(strings.TrimSpace(ui.expect(0))))
	b.await("nav a[aria-current]", "Jobs")
}

func (b *browser) eval(script string, args ...any) string {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	text, err := chromedp.Run(ctx, chromedp.Evaluate[string]("String("+fmt.Sprintf(script, args...)+")"))
	must(b.t, err)
	return text
}

func (b *browser) visit(page string) { b.eval("location.hash = %q", "#/"+page) }

// texts returns the texts of all elements that a selector finds, with bars between them.
func (b *browser) texts(selector string) string {
	return b.eval("[...document.querySelectorAll(%q)].map((e) => e.textContent).join('|')", selector)
}

// await waits until the texts of a selector equal want or, if want has a * at both ends, contain it.
func (b *browser) await(selector, want string) {
	b.t.Helper()
	part, loose := strings.CutPrefix(strings.TrimSuffix(want, "*"), "*")
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		got := b.texts(selector)
		if got == want || loose && strings.Contains(got, part) {
			return
		}
		if time.Now().After(deadline) {
			b.t.Fatalf("%s has %q and not %q, on the page\n%s", selector, got, want, b.eval("document.body.innerText"))
		}
	}
}

// click waits for an enabled element whose text starts so, and clicks it with the mouse.
func (b *browser) click(selector, text string) {
	b.t.Helper()
	const findPoint = `[...document.querySelectorAll(%q)].filter((e) => !e.disabled)
		.filter((e) => e.textContent.startsWith(%q)).map((e) => {
		e.scrollIntoView({block: 'center'});
		const box = e.getBoundingClientRect();
		return (box.x + Math.min(box.width / 2, 20)) + ' ' + (box.y + box.height / 2);
	})[0]`
	var x, y float64
	eventually(b.t, fmt.Sprintf("there is a %s %q", selector, text), func() bool {
		_, err := fmt.Sscan(b.eval(findPoint, selector, text), &x, &y)
		return err == nil
	})
	b.do(chromedp.MouseClickXY(x, y))
}

// press sends raw keys, as a keyboard does. Only then can a page keep one from having its effect.
func (b *browser) press(keys string) {
	b.do(chromedp.KeyEvent(keys, func(key *input.DispatchKeyEventParams) {
		if key.Type == kb.KeyDown {
			key.Type = "rawKeyDown"
		}
	}))
}

// confirm answers the question that is being asked.
func (b *browser) confirm(verb string) {
	b.t.Helper()
	b.click("dialog button", verb)
	b.await("dialog", "")
}

// fill replaces the text of a form's field, as typing does.
func (b *browser) fill(name, text string) {
	b.t.Helper()
	field := fmt.Sprintf("[name=%q]", name)
	b.click(field, "")
	b.eval("document.querySelector(%q).select()", field)
	b.press(kb.Backspace + text)
}

// expectNone checks that no element of a selector meets a condition on e.
func (b *browser) expectNone(what, selector, condition string) {
	b.t.Helper()
	if n := b.eval("[...document.querySelectorAll(%q)].filter((e) => %s).length", selector, condition); n != "0" {
		b.t.Errorf("there are %s %s", n, what)
	}
}

// reload loads the page's address anew, as a colleague who was sent it would.
func (b *browser) reload() { b.do(chromedp.Reload()) }

// look checks that nothing sticks out of the page, on a phone or on a desk. With -screenshots it saves both, in
// both themes.
func (b *browser) look(name string) {
	b.t.Helper()
	for _, width := range []int64{390, 1280} {
		b.do(chromedp.EmulateViewport(width, 900))
		if over := b.eval("document.documentElement.scrollWidth - document.documentElement.clientWidth"); over != "0" {
			b.t.Errorf("at a width of %d, the page %s is %s pixels too wide", width, name, over)
		}
		if *screenshots != "" {
			b.save(fmt.Sprintf("%s-%d-dark.png", name, width), "dark")
			b.save(fmt.Sprintf("%s-%d-light.png", name, width), "light")
		}
	}
}

func (b *browser) save(file, theme string) {
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}}
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features})
	must(b.t, err)
	picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	must(b.t, err)
	must(b.t, os.WriteFile(filepath.Join(*screenshots, file), picture, 0o600))
}
