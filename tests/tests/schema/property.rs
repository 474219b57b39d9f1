//! After any permitted changes, each value arrives as the rules say or is refused as they say.

use fastrand::Rng;
use rpc_sans_io::schema::Schema;
use rpc_sans_io::{ErrorKind, Outcome};

use crate::model::{Place, Ty, expected};
use crate::{echoing, plan};

const TYPES: u64 = 1500;
const VALUES: usize = 8;

#[test]
fn each_value_arrives_right_or_is_refused() {
    let (mut translated, mut refused) = (0, 0);
    for seed in 0..TYPES {
        let mut rng = Rng::with_seed(seed);
        let old = Ty::random_struct(&mut rng, 3);
        let mut new = old.clone();
        new.change(&mut rng);
        for (client, server) in [(&old, &new), (&new, &old)] {
            let served = Schema::decode(&echoing([server.describe()]).encode()).unwrap();
            let plan = plan(&echoing([client.describe()]), &served)
                .unwrap_or_else(|error| panic!("seed {seed}: {error}"));
            for (place, from, to) in
                [(Place::Request, client, server), (Place::Reply, server, client)].repeat(VALUES)
            {
                let value = from.value(&mut rng, from, 2);
                let (mut sent, mut wanted) = (Vec::new(), Vec::new());
                from.encode(&value, from, &mut sent);
                let (arrived, outcome) = match place {
                    Place::Request => (plan.request(&sent), Outcome::NotRun),
                    _ => {
                        let mut out = Vec::new();
                        (plan.result(&sent, &mut out).map(|()| out), Outcome::Failed)
                    }
                };
                let wanted = match expected(&value, from, to, [from, to], place) {
                    Some(meant) => {
                        to.encode(&meant, to, &mut wanted);
                        translated += usize::from(wanted != sent);
                        Ok(wanted)
                    }
                    None => {
                        refused += 1;
                        Err((ErrorKind::ChangedTypes, outcome))
                    }
                };
                let arrived = arrived.map_err(|error| (error.kind(), error.outcome()));
                assert_eq!(arrived, wanted, "seed {seed}, {place:?}: {value:?}");
            }
        }
    }
    assert!(translated > 10_000 && refused > 5_000, "{translated} were translated, and {refused} refused");
}
