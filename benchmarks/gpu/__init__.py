"""`scripts/gpu_report`: all that we need from a few minutes on a real GPU.

main      the command: runs the stages, and keeps the report up to date
stages    which processes there are, and in what order
worker    one of those processes, which records each of its steps
checks    the steps that judge results
tiles     those that judge tiled products
timing    the steps that measure time
pytorch   the workloads in PyTorch
page      the report as Markdown
"""
