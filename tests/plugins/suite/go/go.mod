module suite

go 1.26

require (
	github.com/Masterminds/semver/v3 v3.4.0
	weir v0.0.0
)

replace weir => ../../../../guest-sdk/go
