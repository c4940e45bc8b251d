# scalestudy: dataset -> RecordIO -> one training job per cell -> evaluation -> tables and report.
#
# results/data/<dataset>/          packed data
# results/cells/<cell>/done        says that the cell has a finished attempt
# results/cells/<cell>/evaluated   says that its weights have been scored
# results/.tuning/<choice>.*       say that some trials have run, and that their winner has been repeated
# results/<study>/                 tables, study.h5 and report.html
#
# Snakemake deletes a job's outputs before it runs, so a cell declares only these markers. Its attempts lie beside them.

from snakemake.utils import min_version

from scalestudy.workflow.driver import Driver

min_version("9.27")

# It also checks and freezes the cells before the first job, and writes the report after a failure.
driver = Driver.of(workflow, config)


wildcard_constraints:
    cell=driver.cell_pattern,
    dataset=r"[^/]+",
    environment=r"[a-z-]+",


rule all:
    default_target: True
    input:
        driver.targets,


include: "rules/data.smk"
include: "rules/train.smk"
include: "rules/tune.smk"
include: "rules/evaluate.smk"
include: "rules/aggregate.smk"
