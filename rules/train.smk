rule environment:
    """Build an engine's environment in the shared cache, from its lock file."""
    output:
        touch("results/.environments/{environment}"),
    log:
        "results/logs/environment/{environment}.log",
    priority: driver.first_priority
    conda:
        "../envs/python.yaml"
    params:
        python=driver.python,
    shell:
        "{params.python:q} -P -m scalestudy.cli.jobs --log {log:q} environment {wildcards.environment:q}"


rule train:
    """Add an attempt to one cell. It claims every core, so that nothing runs beside it while it is timed."""
    input:
        driver.train_inputs,
    output:
        "results/cells/{cell}/done",
    log:
        "results/logs/train/{cell}.log",
    priority: driver.priority
    conda:
        "../envs/python.yaml"
    threads: workflow.cores
    params:
        python=driver.python,
    shell:
        "{params.python:q} -P -m scalestudy.cli.jobs --log {log:q} train {wildcards.cell:q}"
