"""The compiled half of a call: the plan cache, and the pipeline with its stages."""
