package main

func unmapCode() {}
