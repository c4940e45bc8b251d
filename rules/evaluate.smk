ruleorder: adopt > train > evaluate


rule evaluate:
    """Load a convergence cell's saved weights, and score each test image once."""
    input:
        "results/cells/{cell}/done",
        driver.inputs("evaluate"),
    output:
        "results/cells/{cell}/evaluated",
    log:
        "results/logs/evaluate/{cell}.log",
    conda:
        "../envs/python.yaml"
    threads: driver.evaluate_threads
    resources:
        **driver.resources("evaluate"),
    params:
        python=driver.python,
    shell:
        "{params.python:q} -P -m scalestudy.cli.jobs --log {log:q} evaluate {wildcards.cell:q}"
