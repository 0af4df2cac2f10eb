leaves: object
