apiVersion: v2
name: cluster
version: 0.15.0
