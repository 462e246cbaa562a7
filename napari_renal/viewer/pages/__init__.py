"""The pages of the Workspace dock."""
