"""The throwaway PostgreSQL."""
