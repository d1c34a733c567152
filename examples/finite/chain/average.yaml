average: {}
