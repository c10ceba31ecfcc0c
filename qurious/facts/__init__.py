"""From questions to entities, descriptions, facts and variations: the FIRS pipeline."""
