"""Rehearse a script while clients use every table that it locks. No clock decides a finding."""
