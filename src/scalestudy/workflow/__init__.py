"""What the Snakefile asks. The only code that imports Snakemake."""
