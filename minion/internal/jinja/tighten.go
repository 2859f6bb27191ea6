package jinja

import (
	"reflect"

	statements "github.com/nikolalohinski/gonja/v2/builtins/control_structures"
	"github.com/nikolalohinski/gonja/v2/nodes"
	"github.com/nikolalohinski/gonja/v2/tokens"
)

// The filters that tighten puts in a template. No template can name them itself.
const (
	requiredFilter = "(required)"
	iterableFilter = "(iterable)"
	indexedFilter  = "(indexed)"
	listFilter     = "(list)"
	operatorFilter = "(operator)"
)

// tighten rewrites the parts of a parsed template in which gonja swallows an error, or computes with the wrong types.
func tighten(root *nodes.Template) { rewriter{}.walk(reflect.ValueOf(root)) }

// A rewriter has the nodes that it has been through.
type rewriter map[any]bool

// walk goes by reflection, since some of gonja's statements keep their expressions to themselves.
func (seen rewriter) walk(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() && !seen[v.Interface()] {
			seen[v.Interface()] = true
			seen.walk(v.Elem())
			tightenWithin(v.Interface())
		}
	case reflect.Struct:
		for i := 0; v.CanAddr() && i < v.NumField(); i++ {
			field := v.Field(i)
			seen.walk(reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem())
		}
	case reflect.Slice:
		for i := range v.Len() {
			seen.walk(v.Index(i))
		}
	case reflect.Map:
		for _, key := range v.MapKeys() {
			item := reflect.New(v.Type().Elem()).Elem()
			item.Set(v.MapIndex(key))
			seen.walk(item)
			v.SetMapIndex(key, item)
		}
	case reflect.Interface:
		if !v.IsNil() {
			seen.walk(v.Elem())
			v.Set(reflect.ValueOf(replacement(v.Interface())))
		}
	default:
	}
}

func filtered(e nodes.Expression, filter string, args ...nodes.Expression) nodes.Expression {
	call := &nodes.FilterCall{Token: e.Position(), Name: filter, Args: args}
	return &nodes.FilteredExpression{Expression: e, Filters: []*nodes.FilterCall{call}}
}

// required ends the rendering if an expression fails.
func required(e nodes.Expression) nodes.Expression {
	if e == nil {
		return nil
	}
	return filtered(e, requiredFilter, &nodes.Integer{Location: e.Position(), Val: e.Position().Line})
}

func tightenWithin(node any) {
	var items []nodes.Expression
	switch node := node.(type) {
	case *statements.ForControlStructure:
		node.IfCondition = required(node.IfCondition)
		node.ObjectEvaluator = filtered(node.ObjectEvaluator, iterableFilter)
	case *statements.IfControlStructure: // So that a fault of an elif has its own line.
		items = node.Conditions
	case *nodes.GetItem:
		node.Node = filtered(node.Node, indexedFilter)
		node.Arg = required(node.Arg)
	case *nodes.List:
		items = node.Val
	case *nodes.Tuple:
		items = node.Val
	}
	for i, item := range items {
		items[i] = required(item)
	}
}

// replacement returns a node, or what is to stand in its place.
func replacement(node any) any {
	switch node := node.(type) {
	case *nodes.List:
		return filtered(node, listFilter)
	case *nodes.BinaryExpression:
		switch node.Operator.Token.Type {
		case tokens.And, tokens.Or, tokens.Equals, tokens.Ne, tokens.In, tokens.Tilde:
			return node
		default:
			operator := &nodes.String{Location: node.Position(), Val: node.Operator.Token.Val}
			return filtered(node.Left, operatorFilter, operator, node.Right)
		}
	default:
		return node
	}
}
