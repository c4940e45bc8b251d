rule pack:
    """Find or download a dataset, check it, split it, and write RecordIO."""
    output:
        expand("results/data/{{dataset}}/{file}", file=driver.packed_files),
    log:
        "results/logs/pack/{dataset}.log",
    priority: driver.first_priority
    conda:
        "../envs/python.yaml"
    params:
        python=driver.python,
        job=driver.job_file_for_dataset,
    shell:
        "{params.python:q} -P -m scalestudy.cli.jobs --log {log:q} pack {params.job:q}"
