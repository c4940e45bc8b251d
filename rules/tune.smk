checkpoint tune:
    """Wait for the trials of one choice. Only then can Snakemake know which cells follow."""
    input:
        driver.trials,
    output:
        touch("results/.tuning/{choice}.tried"),
    priority: driver.first_priority
    localrule: True


rule repeat:
    """Ask for the winner's cells, on fresh seeds. With a rule for each choice, none waits for another's trials."""
    input:
        driver.winners(checkpoints),
    output:
        touch("results/.tuning/{choice}.repeated"),
    localrule: True
