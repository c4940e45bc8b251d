checkpoint tune:
    """Wait for the trials of one choice. Only then can Snakemake know which cells follow."""
    input:
        trials=lambda wildcards: expand("results/cells/{cell}/done", cell=driver.trials(wildcards.choice)),
    output:
        touch("results/.tuning/{choice}.tried"),
    priority: driver.first_priority
    localrule: True


rule repeat:
    """Ask for the winner's cells, on fresh seeds. With a rule for each choice, none waits for another's trials."""
    input:
        trained=lambda wildcards: expand(
            "results/cells/{cell}/done", cell=driver.winners(checkpoints.tune, wildcards.choice)
        ),
        scored=lambda wildcards: expand(
            "results/cells/{cell}/evaluated", cell=driver.scored(driver.winners(checkpoints.tune, wildcards.choice))
        ),
    output:
        touch("results/.tuning/{choice}.repeated"),
    localrule: True
