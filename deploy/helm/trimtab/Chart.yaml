apiVersion: v2
name: trimtab
description: An autoscaling controller whose policies are WebAssembly components
type: application
version: 0.2.0
appVersion: "0.2.0"
