package jinja

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/nikolalohinski/gonja/v2/exec"
)

// operate is Python's arithmetic and ordering. gonja would take text for 0, and compare a number with text as text.
func operate(e *exec.Evaluator, left *exec.Value, params *exec.VarArgs) *exec.Value {
	operator, right := params.Args[0].String(), params.Args[1]
	isOrdering := strings.ContainsAny(operator, "<>")
	switch {
	case left.IsError():
		return left
	case left.IsNumber() && right.IsNumber() && isOrdering:
		return ordered(operator, cmp.Compare(left.Float(), right.Float()))
	case left.IsNumber() && right.IsNumber():
		return calculate(operator, left, right)
	case left.IsString() && right.IsString() && isOrdering:
		return ordered(operator, cmp.Compare(left.String(), right.String()))
	case left.IsString() && right.IsString() && operator == "+":
		return exec.AsValue(left.String() + right.String())
	case left.IsString() && right.IsInteger() && operator == "*":
		return exec.AsValue(strings.Repeat(left.String(), max(right.Integer(), 0)))
	case left.IsString() && operator == "%":
		args := exec.NewVarArgs()
		args.Args = []*exec.Value{right}
		if right.IsList() {
			args.Args = itemsOf(right)
		}
		return format(e, left, args)
	case left.IsList() && right.IsList() && operator == "+":
		return newList(append(itemsOf(left), itemsOf(right)...))
	default:
		const text = "%s does not work on %s and %s; make a number with | int, or join texts with ~"
		return exec.AsValue(fmt.Errorf(text, operator, kindOf(left), kindOf(right)))
	}
}

func ordered(operator string, order int) *exec.Value {
	signs := map[int]string{-1: "<", 0: "=", 1: ">"}
	return exec.AsValue(strings.Contains(operator, signs[order]))
}

// maxExact is the size from which a float64 lacks some whole numbers.
const maxExact = 1 << 53

func calculate(operator string, left, right *exec.Value) *exec.Value {
	a, b := left.Float(), right.Float()
	whole := left.IsInteger() && right.IsInteger()
	var result float64
	switch operator {
	case "+":
		result = a + b
	case "-":
		result = a - b
	case "*":
		result = a * b
	case "/":
		result = a / b
		whole = false
	case "//":
		result = math.Floor(a / b)
	case "%":
		result = math.Mod(a, b)
		if result*b < 0 {
			result += b
		}
	default:
		result = math.Pow(a, b)
		whole = whole && b >= 0
	}
	switch {
	case math.IsInf(result, 0) || math.IsNaN(result):
		return exec.AsValue(errors.New("it divides by zero, or has no result; check the numbers"))
	case !whole:
		return exec.AsValue(result)
	case max(math.Abs(a), math.Abs(b), math.Abs(result)) >= maxExact:
		return exec.AsValue(errors.New("a number is too large to calculate with; keep below 2 ** 53"))
	default:
		return exec.AsValue(int(result))
	}
}

func kindOf(v *exec.Value) string {
	switch {
	case v.IsNil():
		return "none"
	case v.IsString():
		return "text"
	case v.IsNumber():
		return "a number"
	case v.IsBool():
		return "a boolean"
	case v.IsList():
		return "a list"
	default:
		return "a map"
	}
}
