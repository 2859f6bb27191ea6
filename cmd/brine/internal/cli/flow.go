package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/cmd/brine/internal/render"
)

func flowCommand() *cobra.Command {
	return group("flow", "Run, converge and roll back workflows: graphs of batches", `  brine flow check shop.yaml
  brine flow plan shop.yaml --set version=1.10
  brine flow apply shop.yaml --set version=1.10
  brine flow apply shop.yaml --set version=1.11 --limit web01
  brine flow rollback shop`,
		flowCheck(), flowGraph(),
		flowStart(bus.OpRun, "Run every step of a workflow, and keep no state"),
		flowPlan(),
		flowStart(bus.OpApply, "Run each step where it is new, changed or not ok, and undo the steps that are gone"),
		flowList(), flowShow(), flowHistory(),
		flowStart(bus.OpRollback, "Converge a workflow to the last definition that succeeded, or to an earlier one"),
		flowStart(bus.OpDestroy, "Undo every step of a workflow, and forget it"))
}

func fileCommand(verb, short, moreWords string) *cobra.Command {
	return &cobra.Command{
		Use:     verb + " FILE",
		Short:   short,
		Example: "  brine flow " + verb + " shop.yaml" + moreWords,
		Args:    takes(1, 1),
	}
}

func nameCommand(verb, short string) *cobra.Command {
	return command(verb+" NAME", short, "brine flow "+verb+" shop", 1, 1)
}

func flowCheck() *cobra.Command {
	cmd := fileCommand("check",
		"Find every fault of a workflow that needs no master to find; with --set, those of its inputs too", "")
	var file flowFile
	file.addFlags(cmd)
	format := outFlag(cmd, "text", "json")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		w, err := file.load(args[0], file.inputs != nil)
		if err != nil {
			return err
		}
		steps := render.Count(len(w.Steps), "step")
		stages := render.Count(len(w.Stages()), "stage")
		line := fmt.Sprintf("%s is valid: %s in %s", args[0], steps, stages)
		return showLine(*format, w, line)
	}
	return cmd
}

func flowGraph() *cobra.Command {
	cmd := fileCommand("graph", "Draw the steps of a workflow and their needs", " --out mermaid")
	format := outFlag(cmd, "text", "mermaid", "dot", "json")
	cmd.Flags().SetNormalizeFunc(alias(map[string]string{"format": "out"}))
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		w, err := new(flowFile).load(args[0], false)
		if err != nil {
			return err
		}
		return render.Graph(os.Stdout, w, *format)
	}
	return cmd
}

// alias lets flags be given by other names.
func alias(names map[string]string) func(*pflag.FlagSet, string) pflag.NormalizedName {
	return func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(cmp.Or(names[name], name))
	}
}

// A flowRunner makes a request from a file or a name, and plans or submits it.
type flowRunner struct {
	op      bus.Op
	file    flowFile
	request bus.FlowRequest
}

func (r *flowRunner) takesFile() bool { return r.op == bus.OpRun || r.op == bus.OpApply }

func (r *flowRunner) addFlags(cmd *cobra.Command) {
	secretFlag(cmd.Flags(), &r.request.SecretValues)
	overrideFlags(cmd, &r.request.Overrides)
	if r.op == bus.OpApply {
		cmd.Flags().BoolVar(&r.request.CatchUp, "catch-up", false,
			"also run unchanged steps on the minions that have come to match since")
		cmd.Flags().BoolVar(&r.request.Adopt, "adopt", false,
			"record that the minions have this version already, and run nothing")
	}
	if r.op == bus.OpRollback {
		cmd.Flags().StringVar(&r.request.To, "to", "", "go back to the apply with this `jid`, or to previous")
	}
	if r.takesFile() {
		r.file.addFlags(cmd)
		cmd.Flags().StringArrayVar(&r.file.uploads, "file", nil,
			"upload this `file` for a call that names it; may repeat")
		narrowingFlags(cmd, &r.request.Limit, &r.request.Exclude)
	}
}

func narrowingFlags(cmd *cobra.Command, limit, exclude *batch.Target) {
	cmd.Flags().Func("limit", limitHelp, func(text string) error { return addFilter(limit, text) })
	cmd.Flags().Func("exclude", excludeHelp, func(text string) error { return addFilter(exclude, text) })
}

// with reads the file before it needs a master, and gives the master's refusals their lines.
func (r *flowRunner) with(act func(ctx context.Context, c *client.Client) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) (err error) {
		if r.takesFile() {
			r.request.Workflow, err = r.file.load(args[0], true)
			if err != nil {
				return err
			}
			shareSecrets(r.request.Workflow, r.request.SecretValues)
		} else {
			r.request.Name = args[0]
		}
		r.request.Inputs = r.file.inputs
		run := withClient(func(ctx context.Context, c *client.Client, _ []string) error { return act(ctx, c) })
		err = run(cmd, args)
		if exitCode(err) == exitUsage {
			return r.file.refuse(nil, err)
		}
		return err
	}
}

func (r *flowRunner) attach(store storer) error {
	if !r.takesFile() {
		return nil
	}
	return r.file.attach(r.request.Workflow, store)
}

func (r *flowRunner) plan(ctx context.Context, c *client.Client, format string) error {
	if err := r.attach(identify); err != nil {
		return err
	}
	plan, err := c.PlanFlow(ctx, r.op, r.request)
	if err != nil {
		return err
	}
	tellNotices(plan.Notices)
	if !render.ForPeople(format) {
		return render.JSON(os.Stdout, plan)
	}
	return render.FlowPlan(os.Stdout, plan)
}

func flowPlan() *cobra.Command {
	cmd := fileCommand("plan", "Show what an apply would run, keep and undo, and run nothing", " --set version=1.10")
	r := &flowRunner{op: bus.OpApply}
	r.addFlags(cmd)
	format := outFlag(cmd, "text", "json")
	cmd.RunE = r.with(func(ctx context.Context, c *client.Client) error {
		return r.plan(ctx, c, map[string]string{"text": "nested", "json": "json"}[*format])
	})
	return cmd
}

func flowStart(op bus.Op, short string) *cobra.Command {
	r := &flowRunner{op: op}
	cmd := nameCommand(string(op), short)
	if r.takesFile() {
		cmd = fileCommand(string(op), short, " --set version=1.10")
	}
	r.addFlags(cmd)
	if op != bus.OpRun {
		cmd.Flags().StringVar(&r.request.IfCurrent, "if-current", "",
			"refuse unless the name's current traversal is this `jid`, or none")
	}
	cmd.Flags().StringVar(&r.request.RequestID, "request-id", "", requestIDHelp)
	dryRun := cmd.Flags().Bool("dry-run", false, "show the plan, and run nothing")
	cmd.Flags().BoolVar(&r.request.Test, "test", false, testHelp)
	var s starter
	s.addFlags(cmd)
	for _, forBatches := range []string{"static", "summary"} {
		cmd.Flag(forBatches).Hidden = true
	}
	cmd.RunE = r.with(func(ctx context.Context, c *client.Client) error {
		if *dryRun {
			return r.plan(ctx, c, s.view().Format)
		}
		if err := uploading(ctx, c, r.attach); err != nil {
			return err
		}
		r.request.RequestID = cmp.Or(r.request.RequestID, rand.Text())
		submit := func(ctx context.Context) (bus.RunReply, error) { return c.SubmitFlow(ctx, op, r.request) }
		return s.start(ctx, c, r.request.RequestID, submit)
	})
	return cmd
}

// showTree keeps a view's tree of steps current until the context ends.
func showTree(ctx context.Context, c *client.Client, jid string, view *render.View) {
	interval := time.Second // Without a live display, only the steps that wait are told of.
	if view.Live() {
		interval = 250 * time.Millisecond
	}
	tick := time.Tick(interval)
	for {
		if steps, err := c.Progress(ctx, jid); err == nil { // The watcher tells of any trouble.
			view.SetTree(steps)
		}
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
	}
}

// showSteps shows the minions that were not ok in the first few steps that failed, nested ones too.
// Of a test it shows every step whole.
func showSteps(ctx context.Context, c *client.Client, prefix string, record *bus.Record, view *render.View) {
	const mostFailures = 5
	steps := slices.DeleteFunc(render.InOrder(record.Steps), func(s bus.NamedStep) bool {
		return s.JID == "" || s.Kept || s.Status != batch.StatusError && !record.Spec.Test
	})
	if !record.Spec.Test {
		steps = steps[:min(len(steps), mostFailures)]
	}
	for _, step := range steps {
		child, err := c.Job(ctx, step.JID)
		if err != nil { // The table of steps follows in any case.
			continue
		}
		if child.Flow != nil {
			showSteps(ctx, c, prefix+step.Name+"/", child, view)
		} else {
			view.Step(prefix+step.Name, child)
		}
	}
}
