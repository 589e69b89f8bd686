add_unit_tests(*_test.c proto_json PkgConfig::JANSSON)
