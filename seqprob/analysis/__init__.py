"""From a plan and its fits to conclusions: tables, checks, diagnoses and the verdict."""
