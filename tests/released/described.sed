# Adds a description and a health check to the release's sensor.rs, as its docs/cli.md shows.
/let mut services = /c\
    use rpc_sans_io::builtin::{Description, HealthService, Served};\
    let (calc, health) = (CalcService(Calculator), HealthService(()));\
    let description = Description([Served::of(&calc), Served::of(&sensor), Served::of(&health)]);\
    let mut services = Services::<2>::new().with(&calc).with(&sensor).with(&health).with(&description);
