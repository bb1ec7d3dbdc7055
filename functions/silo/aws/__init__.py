"""The AWS services that Silo stands on."""
